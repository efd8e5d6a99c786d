// Package jobs tests durable jobs with real daemons, servers and signals.
package jobs
