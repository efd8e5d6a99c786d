package main

import "os"

// heapFloor is memory that the collector counts as live, but that is never
// touched, and so never resident. The live heap is mostly tiny, and Go
// would collect it hundreds of times a second; it has no setting for a least heap.
var heapFloor []byte //nolint:unused // holding it is its use

// spaceCollections leaves the collector alone if the operator has set it.
func spaceCollections() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		heapFloor = make([]byte, 16<<20)
	}
}
