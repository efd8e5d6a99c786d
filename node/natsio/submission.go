package natsio

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"

	"qflow/internal/natswire"
	"qflow/internal/upload"
	"qflow/xqueue"
)

// A submission is a message that is to become the job of its id.
type submission struct {
	*arrival
	id string
}

func (s submission) Identity() (string, int) { return s.id, 1 }

// submit puts in a message that has a [natswire.SubmitHeader].
func (r *receiver) submit(a *arrival, header nats.Header) {
	a.delivery.Source, a.delivery.Submission = submission{a, header.Get(natswire.SubmitHeader)}, true
	object := header.Get(upload.Header)
	if object == "" {
		r.intake.Put(&a.delivery)
		return
	}
	// The size is not known until the body is read, so the budget is asked for the most.
	most := int(min(xqueue.MaxBody, r.env.Budget.Limit()/2))
	if err := r.env.Budget.Take(most); err != nil {
		r.intake.Reject(&a.delivery, fmt.Errorf("the submission's body: %w", err))
		return
	}
	go func() {
		body, err := upload.Take(context.Background(), r.session.conn, object)
		r.env.Budget.Give(most)
		if a.delivery.Body = body; err != nil {
			r.intake.Reject(&a.delivery, err)
		} else {
			r.intake.Put(&a.delivery)
		}
	}()
}
