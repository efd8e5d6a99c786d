// Package node is the MapReduceNode, and the contract of the receivers and
// persisters that its subpackages provide. Programs use it through package flow.
//
// The node has two halves. The core is a state machine under one lock: each
// call tells it of a message, a judged reply or an alarm, and returns the work that
// follows. It never blocks or does I/O. The shell does that work outside the lock:
// it matches, makes and sends sub-requests, reads replies and reduces them.
package node
