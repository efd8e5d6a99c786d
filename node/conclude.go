package node

import (
	"fmt"
	"strconv"

	"qflow/aggregate"
	"qflow/internal/text"
	"qflow/ruleset"
	"qflow/xqueue"
)

// conclude routes a message that the core has finished with.
func (g *gather) conclude() {
	n := g.node
	if g.abandoned {
		n.core.budget.Give(g.held)
		return
	}
	result := g.result()
	n.core.budget.Give(g.held)
	if g.job != nil {
		g.job.conclude(result)
		return
	}
	n.route(g.delivery, g.rule, exitOf(result), result, g.received)
}

func exitOf(result xqueue.Result) int {
	if result.Outcome == xqueue.Failure {
		return FailureLink
	}
	return DoneLink
}

func (g *gather) result() xqueue.Result {
	if err := g.recount(); err != nil {
		g.verdict, g.partial = localFault(err), false
	}
	message, rcField, replies := g.original, g.node.spec.RCField, g.replies()
	if g.reduces() {
		reduced, err := g.reduce(xqueue.Property{Name: rcField, Value: "0"}, replies)
		switch {
		case err == nil && g.verdict == nil:
			reduced.Properties = reduced.Properties.Without(func(name string) bool { return name == xqueue.ErrorProperty })
			return xqueue.Result{Message: reduced, Outcome: xqueue.Done}
		case err == nil:
			message = reduced
		case g.verdict == nil:
			g.verdict = localFault(err)
		default:
			g.verdict.cause = fmt.Errorf("%w; and what succeeded could not be reduced: %w", g.verdict.cause, err)
		}
	}
	message.Properties = message.Properties.With(replies)
	result := message.Failed(rcField, g.verdict.code, g.rule.blame(g.verdict.cause))
	result.Status = g.verdict.status
	return result
}

func (g *gather) replies() xqueue.Property {
	ratio := strconv.AppendInt(make([]byte, 0, 24), int64(g.succeeded), 10)
	ratio = strconv.AppendInt(append(ratio, '/'), int64(g.total), 10)
	return xqueue.Property{Name: xqueue.RepliesProperty, Value: string(ratio)}
}

func (r *rule) blame(cause error) error { return fmt.Errorf("ruleset %s: %w", r.Name, cause) }

// reduce gives the reduced message, with the last properties set on it.
func (g *gather) reduce(last ...xqueue.Property) (xqueue.Message, error) {
	message := g.original
	if g.reduced != nil {
		message = *g.reduced
	}
	if g.reduced != nil || g.rule.Reducer == nil {
		message.Properties = message.Properties.With(last...)
		return message, nil
	}
	fold, err := g.startFold(), g.foldErr
	if g.job != nil {
		err = g.job.foldStored()
	} else if err == nil {
		err = g.foldLedger()
	}
	if err != nil {
		return message, err
	}
	return fold.Result(message, last...)
}

// foldLedger folds the replies that are still held.
func (g *gather) foldLedger() error {
	mode := skipOpen
	if g.rule.Reducer.Collects() {
		mode = visitOpen
	}
	for f, s := range g.ledger.walk(mode) {
		part := s.part
		if !s.settled {
			request, err := f.plan.Request(f.passed - 1)
			if err != nil {
				return err
			}
			part = new(aggregate.Part)
			part.Describe(g.describe(request, aggregate.Unanswered, nil))
		}
		if part != nil {
			if err := g.fold.Add(part); err != nil {
				return err
			}
		}
	}
	return nil
}

func (g *gather) startFold() *aggregate.Fold {
	if g.fold == nil {
		g.fold = g.rule.Reducer.NewFold()
	}
	return g.fold
}

// reduceLinkTask reduces, and makes the request that carries the result to the ReduceLink.
func (g *gather) reduceLinkTask() (request []task, taken int, err error) {
	if err := g.recount(); err != nil {
		return nil, 0, err
	}
	reduced, err := g.reduce()
	if err == nil {
		err = g.node.core.budget.Take(reduced.Size())
	}
	if err != nil {
		return nil, 0, err
	}
	g.forwarded = reduced.Properties
	message := g.rule.Copy(reduced)
	// A custom reduce, too, must be able to tell a partial result from a whole one.
	message.Properties = message.Properties.With(g.replies())
	request, err = g.singleTask(reducer, g.rule.ReduceLink, message)
	return request, reduced.Size(), err
}

// describe makes a sub-request's entry for collect.
func (g *gather) describe(request ruleset.Request, status aggregate.Status, reply *xqueue.Message) aggregate.Entry {
	entry := aggregate.Entry{Link: g.node.core.links[request.Link].Name, Status: status}
	if request.Item != nil {
		entry.Item = aggregate.Some(text.View(request.Item))
	}
	if reply != nil {
		entry.ReturnCode.Text, entry.ReturnCode.Set = reply.Properties.Lookup(g.node.spec.RCField)
		entry.Body = aggregate.Some(text.View(reply.Body))
	}
	return entry
}
