package workerpool

import (
	"cmp"
	"fmt"
	"slices"

	"qflow/internal/workwire"
	"qflow/xqueue"
)

// An ending is a worker's result, or the cause of a failure.
type ending struct {
	delivery *xqueue.Delivery
	result   workwire.Result
	worker   string
	cause    error
}

func (p *pool) fail(t *task, cause error) {
	p.endings = append(p.endings, ending{delivery: t.delivery, cause: cause})
	p.retire(t)
}

func (p *pool) answer(t *task, result workwire.Result, worker string) {
	if err := xqueue.CheckBodySize(len(result.Body)); err != nil {
		p.fail(t, err)
		return
	}
	if stderr, ok := result.Properties.Lookup(workwire.StderrProperty); ok {
		result.Properties = result.Properties.Without(func(name string) bool { return name == workwire.StderrProperty })
		if p.env.Local {
			cause := fmt.Errorf("%s: %s", result.Properties.Get(xqueue.ErrorProperty), stderr)
			result.Message = result.Failed(t.delivery.Via.RCField, result.Code, cause).Message
		}
	}
	p.endings = append(p.endings, ending{delivery: t.delivery, result: result, worker: worker})
	p.retire(t)
}

func (e *ending) end() {
	d, reply := e.delivery, e.result.Message
	if e.cause != nil {
		d.Fail(xqueue.LocalCode, e.cause)
		return
	}
	// A worker that succeeds may still report a code of its own, as any responder may.
	rcField := d.Via.RCField
	code := cmp.Or(e.result.Code, reply.Properties.Get(rcField), "0")
	reply.Properties = slices.DeleteFunc(reply.Properties, func(p xqueue.Property) bool { return p.Name == rcField || p.Name == xqueue.WorkerProperty })
	reply.Properties = append(reply.Properties, xqueue.Property{Name: rcField, Value: code}, xqueue.Property{Name: xqueue.WorkerProperty, Value: e.worker})
	d.Answer(reply)
}

// unlock releases the lock, and then ends the deliveries that are due: their
// sources may call back in.
func (p *pool) unlock() {
	endings := p.endings
	p.endings = nil
	p.mu.Unlock()
	for i := range endings {
		endings[i].end()
	}
}
