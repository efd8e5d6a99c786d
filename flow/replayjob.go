package flow

import (
	"qflow/internal/journal"
	"qflow/node"
	"qflow/ruleset"
	"qflow/xqueue"
)

// submit runs a job in replay: its runs follow each other in virtual time, on
// a journal in which storing takes none.
func (p *playback) submit(n *node.Node, rule *ruleset.Rule, d *xqueue.Delivery) {
	stored := &journal.Memory{Later: p.next}
	var start func(retries int)
	start = func(retries int) {
		job, err := n.NewJob(node.JobRun{Ruleset: rule.Job.Source, Message: d.Message, Number: retries + 1, Retries: retries, Journal: stored})
		if err != nil {
			n.Reject(d, err)
			return
		}
		job.Start(0, func(result xqueue.Result, _ error) {
			if result.Outcome != xqueue.Failure || !job.WillRetry() {
				job.Route(d, result)
				return
			}
			stored.NextRun()
			p.after(rule.Job.RetryInterval, func() { start(retries + 1) })
		})
	}
	start(0)
}
