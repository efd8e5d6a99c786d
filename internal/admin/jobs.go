package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"

	"qflow/internal/job"
	"qflow/internal/secret"
)

// The tasks on a page, unless it asks for fewer or more, and at most.
const (
	usualTasks = 100
	mostTasks  = 1000
)

// jobs keeps the store, whose cache makes a second look at a large job cheap.
type jobs struct {
	mu    sync.Mutex
	store *job.Store
	// known are the credentials in the submission of the job last shown, which has this key.
	key   string
	known *secret.Set
}

// jobStore is nil for a flow without jobs, whose NATS user may have no right to them.
func (s *Server) jobStore() (store *job.Store, flowName string, err error) {
	status := s.options.Daemon.State().Flow
	if !status.HasJobs {
		return nil, "", nil
	}
	s.jobs.mu.Lock()
	defer s.jobs.mu.Unlock()
	if s.jobs.store == nil {
		s.jobs.store, err = job.New(s.options.Hub.Current())
	}
	return s.jobs.store, status.Name, err
}

// listJobs gives the flow's jobs, those that are open first, and then the newest.
func (s *Server) listJobs(r *http.Request) ([]job.Status, error) {
	store, flowName, err := s.jobStore()
	if store == nil {
		return []job.Status{}, err
	}
	all, err := store.List(r.Context())
	var open, others []job.Status
	for _, j := range all {
		j.Error = "" // the job's own page has it, without credentials
		if j.Flow == flowName && j.State.Open() {
			open = append(open, j)
		} else if j.Flow == flowName {
			others = append(others, j)
		}
	}
	slices.Reverse(others)
	return append(append([]job.Status{}, open...), others...), err
}

// findJob finds only the flow's own, since whoever may call this daemon need have no say over other flows.
func (s *Server) findJob(r *http.Request) (*job.Store, job.Head, error) {
	var head job.Head
	store, flowName, err := s.jobStore()
	if store != nil {
		head, err = store.Get(r.Context(), r.PathValue("id"))
	}
	if errors.Is(err, job.ErrNotFound) || err == nil && (store == nil || head.Flow != flowName) {
		err = refusal{errors.New("this flow has no job of that id"), http.StatusNotFound}
	}
	return store, head, err
}

func (s *Server) showJob(r *http.Request) (job.Report, error) {
	query, err := taskQuery(r)
	if err != nil {
		return job.Report{}, refusal{err, http.StatusBadRequest}
	}
	store, head, err := s.findJob(r)
	if err != nil {
		return job.Report{}, err
	}
	known, err := s.credentialsOf(r.Context(), store, head)
	if err != nil {
		return job.Report{}, err
	}
	report, err := store.Show(r.Context(), head.ID, query)
	hide := func(text *string) { *text = known.Conceal(*text) }
	hide(&report.Error)
	for i := range report.Tasks {
		hide(&report.Tasks[i].Error)
		hide(&report.Tasks[i].Item)
	}
	return report, asConflict(err)
}

func taskQuery(r *http.Request) (job.Query, error) {
	given := r.URL.Query()
	from, fromErr := strconv.Atoi(cmp.Or(given.Get("from"), "0"))
	limit, limitErr := strconv.Atoi(cmp.Or(given.Get("limit"), strconv.Itoa(usualTasks)))
	if fromErr != nil || limitErr != nil || from < 0 || limit < 0 || limit > mostTasks {
		return job.Query{}, fmt.Errorf("write whole numbers for from and limit, the latter up to %d", mostTasks)
	}
	return job.Query{Under: given.Get("under"), From: from, Limit: limit, OnlyFailed: given.Get("failed") == "true"}, nil
}

func (s *Server) credentialsOf(ctx context.Context, store *job.Store, head job.Head) (*secret.Set, error) {
	s.jobs.mu.Lock()
	key, known := s.jobs.key, s.jobs.known
	s.jobs.mu.Unlock()
	if key == head.Key {
		return known, nil
	}
	submission, err := store.Submission(ctx, head)
	if err != nil {
		return nil, err
	}
	known = s.options.Daemon.Credentials()
	known.AddMessage(submission.Message)
	s.jobs.mu.Lock()
	defer s.jobs.mu.Unlock()
	s.jobs.key, s.jobs.known = head.Key, known
	return known, nil
}

func (s *Server) changeJob(change func(*job.Store, context.Context, string) (job.Status, error)) func(*http.Request) (job.Status, error) {
	return func(r *http.Request) (job.Status, error) {
		store, head, err := s.findJob(r)
		if err != nil {
			return job.Status{}, err
		}
		status, err := change(store, r.Context(), head.ID)
		status.Error = ""
		return status, asConflict(err)
	}
}

func asConflict(err error) error {
	if _, wrongState := errors.AsType[*job.StateError](err); wrongState {
		return refusal{err, http.StatusConflict}
	}
	return err
}
