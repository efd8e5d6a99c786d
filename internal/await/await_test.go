package await

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestSignalsCountAsOne(t *testing.T) {
	s := NewSignal()
	s.Raise()
	s.Raise()
	if len(s) != 1 {
		t.Errorf("%d signals wait, want 1", len(s))
	}
}

func TestSleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cause := errors.New("stopped")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, cause)
		defer cancel()
		began := time.Now()
		if err := Sleep(ctx, time.Second); err != nil || time.Since(began) != time.Second {
			t.Errorf("a short sleep gave %v after %v", err, time.Since(began))
		}
		if err := Sleep(ctx, time.Hour); !errors.Is(err, cause) || time.Since(began) != time.Minute {
			t.Errorf("a long sleep gave %v after %v", err, time.Since(began))
		}
	})
}

func TestGroupClosesAfterTheLastMember(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group sync.WaitGroup
		group.Go(func() { time.Sleep(time.Second) })
		group.Go(func() { time.Sleep(time.Minute) })
		began := time.Now()
		if <-Group(&group); time.Since(began) != time.Minute {
			t.Errorf("closed after %v, want 1m", time.Since(began))
		}
	})
}
