package pool

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"qflow/xqueue"
)

// put sends a delivery with this body, whose result goes to ended.
func put(p *Pool, body string, ended chan<- xqueue.Result) *xqueue.Delivery {
	d := &xqueue.Delivery{Message: xqueue.Message{Body: []byte(body)}, Source: xqueue.SourceFunc(func(r xqueue.Result) { ended <- r })}
	(&xqueue.Link{RCField: "rc", Consumer: p}).Put(d)
	return d
}

func TestConcurrencyIsUsedAndNotPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New(3, func(_ context.Context, d *xqueue.Delivery) {
			time.Sleep(time.Second)
			d.Handled()
		})
		began, ended := time.Now(), make(chan xqueue.Result, 10)
		for range cap(ended) {
			put(p, "", ended)
		}
		if err := p.Close(); err != nil || len(ended) != 10 || time.Since(began) != 4*time.Second {
			t.Errorf("%d ended in %v: %v", len(ended), time.Since(began), err)
		}
	})
}

func TestCancellingStopsWorkAndLeavesTheQueueInOrder(t *testing.T) {
	var started []string
	p := New(1, func(ctx context.Context, d *xqueue.Delivery) {
		if started = append(started, string(d.Body)); len(started) == 1 {
			<-ctx.Done()
		}
	})
	running, _, waiting, _ := put(p, "a", nil), put(p, "b", nil), put(p, "c", nil), put(p, "d", nil)
	waiting.Cancel()
	early := new(xqueue.Delivery)
	early.Cancel()
	p.Consume(early)
	running.Cancel()
	if err := p.Close(); err != nil || !slices.Equal(started, []string{"a", "b", "d"}) {
		t.Errorf("started %q: %v", started, err)
	}
}

func TestAPanicFailsOneDelivery(t *testing.T) {
	p := New(1, func(_ context.Context, d *xqueue.Delivery) {
		if string(d.Body) == "bad" {
			panic("oh")
		}
		d.Handled()
	})
	defer p.Close()
	ended := make(chan xqueue.Result, 2)
	put(p, "bad", ended)
	put(p, "good", ended)
	if first, second := <-ended, <-ended; first.Properties.Get(xqueue.ErrorProperty) != "panic: oh" || second.Outcome != xqueue.Done {
		t.Errorf("got %v, then %v", first, second)
	}
}
