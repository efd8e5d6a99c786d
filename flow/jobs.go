package flow

import (
	"context"
	"fmt"

	"qflow/internal/config"
	"qflow/node"
	"qflow/ruleset"
	"qflow/xqueue"
)

// firstJob is the first ruleset that has a Job, or nil.
func (f *Flow) firstJob() *ruleset.Rule {
	for _, spec := range f.nodes {
		for _, rule := range spec.Rules.Rules {
			if rule.Job != nil {
				return rule
			}
		}
	}
	return nil
}

// checkJob refuses a job that one lost reply would hold for ever.
func checkJob(d *config.Decoder, spec *node.Spec, rule *ruleset.Rule, consumers map[string]consumer) {
	if rule.Job == nil || rule.RequestTimeout > 0 || rule.TimeToLive > 0 {
		return
	}
	for _, link := range append(rule.Links(), rule.SplitLink, rule.ReduceLink) {
		if link == ruleset.NoLink {
			continue
		}
		name := spec.OutLinks[link].Name.Value
		if p := consumers[name].persister; p != nil && p.traits().MayLoseReplies {
			d.Errorf(rule.Pos, "job %q would wait for ever if a reply on link %q were lost: add a RequestTimeout, or use a WorkerPool", rule.Name, name)
		}
	}
}

// openJobs gives the engine its coordinator.
func (e *Engine) openJobs(ctx context.Context) error {
	rule := e.flow.firstJob()
	if rule == nil {
		return nil
	} else if e.options.Jobs == nil {
		return fmt.Errorf("%s: ruleset %q has a Job, so RunOptions needs Jobs: see package jobio", rule.Pos, rule.Name)
	}
	env := &node.Env{Flow: e.flow.name, Dir: e.flow.dir, NATS: e.flow.nats, Log: e.log, Budget: e.options.Budget}
	coordinator, err := e.options.Jobs.Open(ctx, env)
	if err != nil {
		return fmt.Errorf("ruleset %s: %w", rule.Name, err)
	}
	e.jobs = coordinator
	return nil
}

// noJobs is the coordinator of a flow that has none, and so gets no submission.
type noJobs struct{}

func (noJobs) Submit(*node.Node, *ruleset.Rule, *xqueue.Delivery) {}
func (noJobs) Serve([]*node.Node)                                 {}
func (noJobs) HandOn(context.Context)                             {}
func (noJobs) Close()                                             {}
