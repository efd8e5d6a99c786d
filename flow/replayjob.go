package flow

import (
	"maps"

	"qflow/internal/journal"
	"qflow/node"
	"qflow/ruleset"
	"qflow/xqueue"
)

// A playedJob is a job in replay: its runs follow each other in virtual time,
// on a journal in memory.
type playedJob struct {
	*playback
	node     *node.Node
	delivery *xqueue.Delivery
	run      node.JobRun

	roots   int
	records map[journal.Place]journal.Record
	written int
}

func (p *playback) submit(n *node.Node, rule *ruleset.Rule, d *xqueue.Delivery) {
	j := &playedJob{playback: p, node: n, delivery: d, records: map[journal.Place]journal.Record{}}
	j.run = node.JobRun{Ruleset: rule.Job.Source, Message: d.Message, Number: 1, Journal: j}
	j.start()
}

func (j *playedJob) start() {
	job, err := j.node.NewJob(j.run)
	if err != nil {
		j.node.Reject(j.delivery, err)
		return
	}
	job.Start(0, func(result xqueue.Result, _ error) {
		if result.Outcome != xqueue.Failure || !job.WillRetry() {
			job.Route(j.delivery, result)
			return
		}
		j.run.Number++
		j.run.Retries++
		j.after(job.Rule().Job.RetryInterval, func() {
			maps.DeleteFunc(j.records, func(_ journal.Place, r journal.Record) bool { return r.State == journal.Failed })
			j.start()
		})
	})
}

func (j *playedJob) Planned(tasks int) { j.roots = tasks }

func (j *playedJob) Write(r journal.Record, stored func()) {
	j.written++
	r.Order = j.written
	j.records[r.Place] = r
	j.next(stored) // as if storing took no time
}

func (j *playedJob) Flush() (journal.Tally, error) {
	tally := journal.Tally{Total: j.roots}
	for place, r := range j.records {
		tally.Add(place, r.Summary)
	}
	return tally, nil
}

func (j *playedJob) Recall(p journal.Place) journal.Summary { return j.records[p].Summary }

func (j *playedJob) Read(p journal.Place) (journal.Record, error) { return j.records[p], nil }
