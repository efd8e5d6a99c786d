// Package node is the MapReduceNode, and the contract of the receivers and
// persisters that its subpackages provide. Programs use it through package flow.
//
// The node has two halves. The core is a state machine under one lock: a
// message, a judged reply or the time goes in, and work comes out. It has no
// goroutine, socket or wall clock. The shell does that work outside the lock:
// it matches, makes and sends sub-requests, reads replies and reduces them.
package node
