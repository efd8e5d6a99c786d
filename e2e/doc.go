// Package e2e has only tests. They run the real binary on real NATS servers,
// and stop both with real signals.
package e2e
