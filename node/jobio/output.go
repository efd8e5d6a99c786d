package jobio

import (
	"fmt"
	"time"

	"qflow/node"
	"qflow/xqueue"
)

// outputTime is how long a result is offered to a link that cannot be reached.
// It outlasts an election, for which a job of hours must not fail.
const outputTime = 30 * time.Second

// An output is a job's result on its way to the done or failure link.
type output struct {
	id      string
	attempt int
	ended   chan xqueue.Result
}

func (o output) Ended(r xqueue.Result)   { o.ended <- r }
func (o output) Identity() (string, int) { return o.id, o.attempt }

// route returns the message as it ended.
func (r *run) route(j *node.Job, result xqueue.Result) (xqueue.Result, error) {
	o := output{id: fmt.Sprintf("%s/result.%d", j.ID, j.Number), ended: make(chan xqueue.Result, 1)}
	for giveUp := time.Now().Add(outputTime); ; {
		o.attempt++
		d := &xqueue.Delivery{Source: o, Receipt: true, Durable: true}
		ended, err := r.offer(j, d, result, o.ended)
		if err != nil || !unreached(ended, d.Via) || time.Now().After(giveUp) {
			return ended, err
		}
		if o.attempt == 1 {
			r.log.Warn("the job's result waits for its link", "cause", ended.Properties.Get(xqueue.ErrorProperty))
		}
		if err := r.rest(time.Duration(o.attempt) * time.Second / 2); err != nil {
			return ended, err
		}
	}
}

// unreached reports whether no responder has seen a result, though one may yet.
func unreached(ended xqueue.Result, last *xqueue.Link) bool {
	return ended.Unhandled && ended.Properties.Get(last.RCField) == xqueue.LocalCode && ended.Status != xqueue.StatusTooLarge
}

func (r *run) offer(j *node.Job, d *xqueue.Delivery, result xqueue.Result, ended <-chan xqueue.Result) (xqueue.Result, error) {
	if err := r.lease.Confirm(); err != nil { // a job that was killed meanwhile sends nothing
		return result, err
	}
	j.Route(d, result)
	select {
	case result := <-ended:
		return result, nil
	case <-r.left:
		d.Cancel()
		return result, errLeft
	case <-r.lease.Lost():
		d.Cancel()
		return result, r.lease.Err()
	}
}
