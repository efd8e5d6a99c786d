package node

import (
	"errors"
	"fmt"

	"qflow/aggregate"
	"qflow/ruleset"
	"qflow/xqueue"
)

// A judgement is what a reply comes to, worked out outside the lock.
type judgement struct {
	reply    xqueue.Message // as it came, if one did
	answered bool
	stored   bool // in the job's journal
	fault    *fault
	part     *aggregate.Part
	children *family         // from a task tree, or a Split link
	result   *xqueue.Message // from a ReduceLink
	cost     int             // the bytes that these keep alive
}

// Ended takes the reply to an attempt.
func (a *attempt) Ended(reply xqueue.Result) {
	n := a.task.gather.node
	if len(reply.Body) < heavyBytes || n.spawn == nil {
		a.take(&reply, false)
		return
	}
	a.takeAside(reply)
}

func (a *attempt) takeAside(reply xqueue.Result) {
	n := a.task.gather.node
	switch err := n.aside(reply.Size(), func() { a.take(&reply, true) }); {
	case err == nil:
	case a.task.gather.job != nil: // the run starts anew, rather than record a failure that is not the task's
		a.task.gather.job.change(func(c *core) {
			if a.state == sent {
				c.fail(a.task.gather, localFault(err))
			}
		})
	default:
		refusal := xqueue.Message{}.Failed(n.spec.RCField, xqueue.LocalCode, err)
		a.take(&refusal, false)
	}
}

func (a *attempt) take(reply *xqueue.Result, aside bool) {
	t := a.task
	n := t.gather.node
	j := t.gather.judge(t, reply)
	j.reply, j.answered = reply.Message, true
	if t.gather.rule.Display.Mask != 0 {
		n.display("reply", t.gather.rule.Display, t.gather.rule.Name, n.core.links[t.Link].Name, reply.Message, t.gather.original)
	}
	n.lock()
	n.core.reply(a, &j)
	n.driveAndUnlock(aside)
}

// judge reads all that the ruleset needs of a reply.
func (g *gather) judge(t *task, reply *xqueue.Result) judgement {
	if why := g.refuse(reply); why != nil {
		return g.failure(t, why, &reply.Message)
	}
	j, err := g.read(t, reply.Message)
	if err != nil {
		return g.failure(t, localFault(err), &reply.Message)
	}
	return j
}

// refuse says why a reply reports no success, if it does not.
func (g *gather) refuse(reply *xqueue.Result) *fault {
	rcField := g.node.spec.RCField
	code, hasCode := reply.Properties.Lookup(rcField)
	zero, integer := xqueue.ReturnCode(code)
	status := reply.Status
	if status == 0 || status == xqueue.StatusNoHit {
		status = xqueue.StatusFailed
	}
	switch {
	case reply.Outcome == xqueue.NoHit:
		return localFault(errors.New("no ruleset of the node there takes the sub-request (nohit)"))
	case hasCode && !integer:
		return localFault(fmt.Errorf("its %s, %.40q, is not an integer", rcField, code))
	case hasCode && !zero:
		return &fault{code, status, reply.Fault(code)}
	case reply.Outcome == xqueue.Failure: // of a node that keeps its code in another property
		return &fault{xqueue.LocalCode, status, reply.Fault(xqueue.LocalCode)}
	case !hasCode && g.rule.RCRequired:
		return localFault(fmt.Errorf("the reply has no %s, which RCRequired demands", rcField))
	}
	if err := xqueue.CheckBodySize(len(reply.Body)); err != nil {
		return localFault(err)
	}
	return nil
}

// read takes from a successful reply what its task is for.
func (g *gather) read(t *task, reply xqueue.Message) (judgement, error) {
	r := g.rule
	_, branches := reply.Properties.Lookup(xqueue.MapProperty)
	switch {
	case t.role == planner:
		plan, err := r.PlanFrom(g.original, reply)
		return judgement{children: &family{plan: plan, size: plan.Len()}, cost: plan.Size()}, err
	case t.role == reducer:
		set := reply.Properties.Without(xqueue.IsReserved)
		return judgement{result: &xqueue.Message{Properties: g.forwarded.With(set...), Body: reply.Body}, cost: reply.Size()}, nil
	case branches && t.family.depth >= r.MaxDepth:
		return judgement{}, fmt.Errorf("the reply asks for more tasks (%s) beyond MaxDepth %d", xqueue.MapProperty, r.MaxDepth)
	case branches:
		plan, err := r.Children(t.Request, reply)
		j := judgement{children: t.offspring(plan.Len())}
		if g.job == nil {
			j.children.plan, j.cost = plan, taskCost+plan.Size()
		}
		return j, err
	case r.Reducer == nil:
		return judgement{}, nil
	}
	part := new(aggregate.Part)
	if err := g.readPart(part, t.Request, reply); err != nil || g.job != nil { // a job reads it again at the end
		return judgement{}, err
	}
	return judgement{part: part, cost: slot{part: part}.cost()}, nil
}

func (g *gather) readPart(into *aggregate.Part, request ruleset.Request, reply xqueue.Message) error {
	err := g.rule.Reducer.Read(into, reply, request.Properties)
	if err == nil && g.rule.Reducer.Collects() {
		into.Describe(g.describe(request, aggregate.OK, &reply))
	}
	return err
}

// failure is the judgement of a failed attempt, which may have had no reply.
func (g *gather) failure(t *task, why *fault, reply *xqueue.Message) judgement {
	why.cause = fmt.Errorf("link %s: %w", g.node.core.links[t.Link].Name, why.cause)
	j := judgement{fault: why}
	if t.role != leaf || g.rule.Reducer == nil || g.job != nil {
		return j
	}
	if g.rule.Reducer.Collects() {
		j.part = new(aggregate.Part)
		g.describeFailure(j.part, t.Request, why.code, reply)
	}
	j.cost = slot{part: j.part}.cost()
	return j
}

func (g *gather) describeFailure(part *aggregate.Part, request ruleset.Request, code string, reply *xqueue.Message) {
	entry := g.describe(request, aggregate.Failed, reply)
	entry.ReturnCode = aggregate.Some(code)
	part.Describe(entry)
}
