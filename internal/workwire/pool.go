package workwire

import (
	"crypto/rand"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/blob"
	"qflow/internal/natswire"
)

// MaxProbeInterval is the longest that a daemon goes without probing a worker.
const MaxProbeInterval = 500 * time.Millisecond

// Consumer is the name of the one durable consumer of a pool's queue.
const Consumer = "workers"

// A Pool is a pool's name, from which its subjects come.
type Pool string

func (p Pool) subject(rest string) string {
	return natswire.OwnPrefix + "pool." + string(p) + "." + rest
}

// Workers is the subject that all its workers hear.
func (p Pool) Workers() string { return p.subject("workers") }

// Daemons is the subject that all its daemons hear.
func (p Pool) Daemons() string { return p.subject("daemons") }

// Worker is the subject of one worker.
func (p Pool) Worker(id string) string { return p.subject("worker." + id) }

// Daemon is the subject of one daemon.
func (p Pool) Daemon(id string) string { return p.subject("daemon." + id) }

// Queue is the subject of one daemon's tasks in the stream.
func (p Pool) Queue(daemon string) string { return p.subject("queue." + daemon) }

// Stream is the name of the work queue.
func (p Pool) Stream() string { return "QFLOW_POOL_" + string(p) }

// Bucket holds the pool's large tasks and results.
func (p Pool) Bucket(js jetstream.JetStream, replicas int) *blob.Store {
	// Each value is deleted when its task ends. The age is for those of a process that died.
	return blob.New(js, blob.Config{Bucket: p.Stream(), Replicas: replicas, MaxAge: 7 * 24 * time.Hour})
}

// NewID returns an id for a daemon, a worker or an object, which none had before.
func NewID() string { return rand.Text()[:12] }

// CheckName returns an error unless the text can be a pool's name or a sender's id.
func CheckName(name string) error {
	ok := name != "" && len(name) <= 64
	for _, c := range []byte(name) {
		ok = ok && (c == '-' || c == '_' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z')
	}
	if !ok {
		return errors.New("use 1 to 64 letters, digits, - and _")
	}
	return nil
}
