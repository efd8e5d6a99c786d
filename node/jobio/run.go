package jobio

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"qflow/internal/job"
	"qflow/internal/secret"
	"qflow/node"
	"qflow/xqueue"
)

// A run is this daemon's time as the owner of a job.
type run struct {
	*coordinator
	found  job.Head // the last before the claim
	log    *slog.Logger
	cancel context.CancelFunc
	// lastChance says to fail the job if this daemon cannot run it.
	lastChance bool

	lease   *job.Lease
	current atomic.Pointer[node.Job]
	// tasksLeft were still out when it handed the job on.
	tasksLeft int
}

// errLeft says that the job is to go to another daemon.
var errLeft = errors.New("the job was handed on")

// own claims the job, and sees it through as far as it can. Unfit says why it made no claim.
func (r *run) own(ctx context.Context) (unfit, err error) {
	r.lease = r.store.NewLease(ctx, r.found, r.log)
	defer r.lease.Close()
	r.lease.InFlight = func() int {
		if j := r.current.Load(); j != nil {
			return j.Running()
		}
		return 0
	}
	newJob, unfit := r.prepare()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if unfit != nil && !r.lastChance {
		return unfit, unfit
	}
	if err := r.lease.Claim(r.owner); err != nil {
		return nil, err
	}
	if err = unfit; err == nil {
		r.log.Info("job started", "run", r.found.Run, "resumed", r.found.State == job.Running, "done_before", r.found.Succeeded)
		err = r.complete(newJob)
	}
	switch {
	case err == nil:
		return nil, nil
	case isClosed(r.lease.Lost()):
		r.letGo()
		return nil, err
	case errors.Is(err, errLeft):
		_, _ = r.lease.Flush() // an error is the release's too
		r.log.Info("job handed on")
		return nil, r.lease.Release(r.tasksLeft)
	}
	r.log.Error("job failed", "cause", err)
	return nil, r.lease.Abort(err)
}

// prepare reads the submission, and checks that its ruleset fits this flow.
func (r *run) prepare() (newJob func() (*node.Job, error), err error) {
	submission, err := r.lease.Submission()
	if err != nil {
		return nil, fmt.Errorf("cannot read the submission: %w", err)
	}
	n := r.nodes[r.found.Node]
	if n == nil {
		return nil, fmt.Errorf("the flow no longer has the node %s", r.found.Node)
	}
	newJob = func() (*node.Job, error) {
		return n.NewJob(node.JobRun{
			Ruleset: submission.Source, Message: submission.Message, Journal: r.lease,
			ID: r.found.TaskRoot(), Number: r.found.Run, Retries: r.found.Retries,
		})
	}
	if _, err := newJob(); err != nil {
		return nil, fmt.Errorf("it no longer fits the flow: %w", err)
	}
	return newJob, nil
}

// complete runs the job, sends its result on, and stores that. A crash in
// between sends the result again, under the same identity.
func (r *run) complete(newJob func() (*node.Job, error)) error {
	if err := r.lease.Load(); err != nil {
		return err
	}
	j, result, err := r.reduce(newJob)
	if err != nil {
		return err
	}
	if result.Outcome != xqueue.Failure || !j.WillRetry() {
		id := xqueue.Property{Name: xqueue.JobProperty, Value: r.found.ID}
		result.Properties = result.Properties.With(id)
		if result, err = r.route(j, result); err != nil {
			return err
		}
		result.Properties = result.Properties.With(id) // it may now be a responder's reply
	}
	if result.Outcome != xqueue.Failure {
		return r.report(r.lease.Finish(result), slog.LevelInfo, "job done", "replies", result.Properties.Get(xqueue.RepliesProperty))
	}
	cause := secret.MaskCause(result.Properties.Get(xqueue.ErrorProperty), result.Properties)
	if wait := j.Rule().Job.RetryInterval; j.WillRetry() {
		return r.report(r.lease.Requeue(wait, cause), slog.LevelWarn, "job failed, and will run again", "after", wait, "cause", cause)
	}
	return r.report(r.lease.Finish(result), slog.LevelWarn, "job failed", "cause", cause)
}

// report logs an ending once it is stored.
func (r *run) report(storeErr error, level slog.Level, what string, args ...any) error {
	if storeErr == nil {
		r.log.Log(r.ctx, level, what, args...)
	}
	return storeErr
}

// reduce gives the job's result. A daemon that is short of memory is no reason
// for a job to fail, as long as each new start gets further.
func (r *run) reduce(newJob func() (*node.Job, error)) (*node.Job, xqueue.Result, error) {
	const mostStalls = 5
	for stalls, reached := 0, r.found.Tally; ; stalls++ {
		j, err := newJob()
		if err != nil {
			return nil, xqueue.Result{}, err
		}
		result, err := r.execute(j)
		if !errors.Is(err, xqueue.ErrOverload) {
			return j, result, err
		}
		if tally, _ := r.lease.Flush(); tally != reached {
			stalls, reached = 0, tally
		} else if stalls == mostStalls {
			return j, result, nil
		}
		r.log.Warn("the job waits for room", "cause", err)
		if err := r.rest(time.Second << stalls); err != nil {
			return nil, result, err
		}
	}
}

// rest returns early, with an error, if the run is to end.
func (r *run) rest(wait time.Duration) error {
	select {
	case <-time.After(wait):
		return nil
	case <-r.leaving:
		return errLeft
	case <-r.lease.Lost():
		return r.lease.Err()
	}
}

func (r *run) execute(j *node.Job) (xqueue.Result, error) {
	type ending struct {
		result xqueue.Result
		err    error
	}
	if isClosed(r.leaving) {
		return xqueue.Result{}, errLeft
	}
	ended := make(chan ending, 1)
	r.current.Store(j)
	j.Start(max(0, time.Since(r.found.Since)), func(result xqueue.Result, err error) { ended <- ending{result, err} })
	for leaving := r.leaving; ; {
		select {
		case e := <-ended:
			if isClosed(r.lease.Lost()) {
				return e.result, r.lease.Err()
			} else if errors.Is(e.err, xqueue.ErrStopping) {
				return e.result, errLeft
			}
			return e.result, e.err
		case <-leaving:
			j.Pause()
			leaving = nil
		case <-r.left:
			r.tasksLeft = j.Running()
			j.Leave()
			return xqueue.Result{}, errLeft
		case <-r.lease.Lost():
			return xqueue.Result{}, r.lease.Err()
		}
	}
}

// letGo ends a run that has lost its lease. It cancels the tasks of a job that
// has ended, and else leaves them for the next owner to adopt.
func (r *run) letGo() {
	j := r.current.Load()
	if j != nil {
		j.Pause()
	}
	last, err := r.store.Get(r.ctx, r.found.ID)
	end := (*node.Job).Leave
	switch {
	case err == nil && last.State == job.Killed:
		r.log.Info("job killed")
		end = (*node.Job).Cancel
	case errors.Is(err, job.ErrNotFound), err == nil && (last.Key != r.found.Key || last.Run != r.found.Run || !last.State.Open()):
		r.log.Info("the job has ended elsewhere")
		end = (*node.Job).Cancel
	case err == nil && last.Owner != r.owner.ID:
		r.log.Warn("the job was taken over", "daemon", last.Daemon)
	default:
		r.log.Warn("the job is left for its next owner", "cause", r.lease.Err())
	}
	if j != nil {
		end(j)
	}
}
