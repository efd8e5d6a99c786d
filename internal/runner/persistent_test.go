package runner

import (
	"log/slog"
	"os"
	"strings"
	"testing"

	"qflow/internal/natstest"
	"qflow/worker"
)

// The rest is tested through `qflow worker`, in node/workerpool.
func TestASecondLineIsNotTheNextTasksReply(t *testing.T) {
	var log strings.Builder
	s := &Persistent{
		Args:   []string{"sh", "-c", `while read -r line; do echo '{"Body": "first"}'; echo '{"Body": "second"}'; done`},
		Stderr: os.Stderr, Log: slog.New(slog.NewTextHandler(&log, nil)),
	}
	defer s.Close()
	for range 2 {
		if reply, err := s.Handle(t.Context(), worker.Task{}); err != nil || string(reply.Body) != "first" {
			t.Fatalf("got %q, %v", reply.Body, err)
		}
		natstest.Eventually(t, "the second line is read", func() bool { return len(s.idle[0].replies) == 1 })
	}
	if !strings.Contains(log.String(), "a second line") {
		t.Errorf("the log has %q", log.String())
	}
}
