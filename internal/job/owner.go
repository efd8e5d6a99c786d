package job

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"qflow/internal/natswire"
)

// holdTime is how long an owner leaves a journal alone when it is asked to.
const holdTime = 500 * time.Millisecond

// An Owner is one coordinator. It answers on a subject of its own, so that
// others can tell at once whether it is gone, and can ask for a gap to append in.
// Neither is needed for safety, which rests on the journal alone.
type Owner struct {
	ID           string
	daemon       string
	subscription *nats.Subscription
	leases       sync.Map // of *Lease, by the id of its job
}

// NewOwner returns an owner that answers until it is closed.
func (s *Store) NewOwner() (o *Owner, err error) {
	host, _ := os.Hostname() // it is only a label
	o = &Owner{ID: rand.Text()[:16], daemon: fmt.Sprintf("%s:%d", host, os.Getpid())}
	o.subscription, err = s.js.Conn().Subscribe(ownerPrefix+o.ID, o.answer)
	return o, err
}

// Close stops answering.
func (o *Owner) Close() { _ = o.subscription.Unsubscribe() }

func (o *Owner) hold(l *Lease) {
	o.leases.Store(l.id, l)
	context.AfterFunc(l.ctx, func() { o.leases.CompareAndDelete(l.id, l) })
}

func (o *Owner) answer(m *nats.Msg) {
	go func() {
		if held, ok := o.leases.Load(string(m.Data)); ok && held.(*Lease).takeTurn() == nil {
			time.AfterFunc(holdTime, func() { <-held.(*Lease).turn })
		}
		if natswire.Answerable(m.Reply) {
			_ = m.Respond(nil) // the caller also has a timeout
		}
	}()
}

// callOwner asks an owner to leave a job's journal alone for a moment, or with no id only to answer.
func (s *Store) callOwner(ctx context.Context, owner, id string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err := s.js.Conn().RequestWithContext(ctx, ownerPrefix+owner, []byte(id))
	return err
}

// Ping reports whether an owner answers, and whether the server knows of no
// such owner. One that is slow or paused is neither alive nor gone.
func (s *Store) Ping(ctx context.Context, owner string) (alive, gone bool) {
	err := s.callOwner(ctx, owner, "")
	return err == nil, errors.Is(err, nats.ErrNoResponders)
}
