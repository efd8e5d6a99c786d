package natstest

import (
	"log/slog"
	"strings"
	"sync"
	"testing"
)

// A Log keeps what a client logs, from any goroutine. The zero value is ready.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

// Logger writes to the log, as text.
func (l *Log) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Await waits until the log has the text.
func (l *Log) Await(t testing.TB, text string) {
	t.Helper()
	Eventually(t, "the log has "+text, func() bool { return strings.Contains(l.String(), text) })
}
