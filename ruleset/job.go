package ruleset

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"time"

	"qflow/internal/config"
)

// A Job says how a rule runs each of its messages as a durable job.
type Job struct {
	Concurrency, MaxRetry int
	RetryInterval         time.Duration
	History               History
	// Source is the ruleset as JSON. It is stored with each job, which then
	// keeps to it whatever becomes of the flow file.
	Source string
}

// A History says which finished jobs are kept. It has one of its fields.
type History struct {
	Count int           `json:",omitempty"`
	Age   time.Duration `json:",omitempty"`
}

var jobType = config.Object("a Job", func(j *Job, k *config.Keys) {
	config.Key(k, "Concurrency", &j.Concurrency, config.Count, "The most running jobs of this ruleset, on all daemons together. Further ones queue.").Default("1")
	config.Key(k, "MaxRetry", &j.MaxRetry, config.CountOrZero, "How many more runs a job gets after failing. Each skips the tasks that have succeeded.")
	config.Key(k, "RetryInterval", &j.RetryInterval, config.DurationOrZero, "The wait before it does.").Default("30s")
	config.Key(k, "History", &j.History, config.Scalar(parseHistory, "integer"), `The finished jobs to keep: a number, or an age such as "72h".`).Default("300")
})

func parseHistory(text string) (History, error) {
	text = strings.TrimSpace(text)
	if count, err := strconv.Atoi(text); err == nil && count > 0 {
		return History{Count: count}, nil
	}
	if age, err := time.ParseDuration(text); err == nil && age > 0 {
		return History{Age: age}, nil
	}
	return History{}, errors.New(`write a number of jobs from 1, or an age with its unit, such as "72h"`)
}

// compileJob gives a job its own defaults.
func (s *Spec) compileJob(d *config.Decoder, r *Rule) {
	if r.Kind != Map {
		if r.Job != nil {
			d.Errorf(s.pos("Job"), "a Job needs sub-requests: add SelectedOutLink, Split, Aggregation or BodyAggregation, and no PreferredOutLink")
		}
		r.Job = nil
	}
	if r.Job == nil {
		return
	}
	if !s.has("TimeToLive") {
		r.TimeToLive = 0
	}
	r.WaitForAll = r.WaitForAll || !s.has("WaitForAll")
	r.ReduceOnFailure = r.ReduceOnFailure || !s.has("ReduceOnFailure")
	r.Job.Source = s.written.Text()
	if s.has("SelectedOutLink") || d.ErrorCount() > 0 {
		return
	}
	// The default is every collectible, and a later flow may have others.
	var names []string
	for _, e := range r.entries {
		names = append(names, r.links.names[e.link])
	}
	list, _ := json.Marshal(names) // strings always encode
	r.Job.Source = `{"SelectedOutLink":` + string(list) + "," + strings.TrimPrefix(r.Job.Source, "{")
}
