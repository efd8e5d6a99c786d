package flow

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"qflow/node"
)

// Replace starts another flow in this engine's place, with the same options.
// When it returns, all new messages go to the new engine. Stop this one then:
// those that it has in progress finish under its own rules. After an error this
// engine runs on as it did.
//
// A receiver whose settings are the same stays open throughout, and the new
// engine's [Status] goes on counting from this one's.
func (e *Engine) Replace(ctx context.Context, f *Flow) (*Engine, error) {
	next, err := f.start(ctx, e.options, e)
	if err != nil {
		return nil, err
	}
	e.hasSuccessor.Store(true)
	if err := e.stopReceivers(ctx); err != nil {
		e.log.Warn("a receiver of the old flow did not stop cleanly", "cause", err)
	}
	return next, nil
}

// A door is an open receiver, and the way from it into an engine.
type door struct {
	// settings tell whether a receiver of another flow is the same.
	settings string
	env      *node.Env
	receiver node.Receiver
	into     atomic.Pointer[intake]
	received atomic.Int64
}

func (e *Engine) doorSettings(r *endpoint) string {
	var compact bytes.Buffer
	_ = json.Compact(&compact, []byte(r.source.Text())) // it has been parsed
	return e.flow.name + "\n" + compact.String()
}

// openReceivers takes over from an engine that is being replaced only once
// nothing can fail any more.
func (e *Engine) openReceivers(ctx context.Context, old *Engine) error {
	kept, open := map[*door]*intake{}, map[string]*door{}
	if old != nil {
		for _, d := range old.doors {
			open[d.settings] = d
		}
	}
	for _, r := range e.flow.receivers {
		d := &door{settings: e.doorSettings(r)}
		// A durable receiver sizes itself to its flow, and may overlap with another.
		if same := open[d.settings]; same != nil && !r.traits().Durable {
			kept[same] = e.intake(e.graph.entries[r.link.Value])
			continue
		}
		d.env = e.newEnv(r)
		d.into.Store(e.intake(e.graph.entries[r.link.Value]))
		var err error
		if d.receiver, err = r.settings.(node.ReceiverSettings).Open(ctx, d.env, d); err != nil {
			return fmt.Errorf("receiver %s: %w", r.name.Value, err)
		}
		e.doors = append(e.doors, d)
	}
	e.line.mu.Lock()
	defer e.line.mu.Unlock()
	for d, into := range kept {
		d.into.Store(into)
		e.doors = append(e.doors, d)
	}
	if old != nil {
		old.doors = slices.DeleteFunc(old.doors, func(d *door) bool { return kept[d] != nil })
	}
	return nil
}

func (e *Engine) stopReceivers(ctx context.Context) (err error) {
	e.stopReceiversOnce.Do(func() {
		errs := make([]error, len(e.doors))
		var stopping sync.WaitGroup
		for i, d := range e.doors {
			stopping.Go(func() {
				if err := d.receiver.Stop(ctx); ctx.Err() == nil {
					errs[i] = err
				}
			})
		}
		stopping.Wait()
		err = errors.Join(errs...)
	})
	return err
}
