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
		Args:   []string{"sh", "-c", `read -r line; echo '{"Body": "first"}'; while read -r line; do echo '{"Body": "first"}'; echo '{"Body": "second"}'; done`},
		Stderr: os.Stderr, Log: slog.New(slog.NewTextHandler(&log, nil)),
	}
	defer s.Close()
	for i := range 3 {
		if reply, err := s.Handle(t.Context(), worker.Task{}); err != nil || string(reply.Body) != "first" {
			t.Fatalf("got %q, %v", reply.Body, err)
		}
		natstest.Eventually(t, "the second line is read", func() bool { return len(s.idle[0].replies) == i%2 })
	}
	if !strings.Contains(log.String(), "a second line") {
		t.Errorf("the log has %q", log.String())
	}
}

func TestAProgramThatAlwaysWritesTwoLinesFails(t *testing.T) {
	for second, want := range map[string]string{`{}`: "a second reply line", `done`: `it printed "done"`} {
		s := &Persistent{Args: []string{"sh", "-c", `while read -r line; do printf '{}\n` + second + `\n'; done`}, Stderr: os.Stderr}
		if _, err := s.Handle(t.Context(), worker.Task{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("after the line %s, got %v", second, err)
		}
		s.Close()
	}
}
