package sqlio

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"

	"qflow/internal/database"
	"qflow/internal/partition"
	"qflow/internal/pool"
	"qflow/internal/secret"
	"qflow/internal/template"
	"qflow/node"
	"qflow/xqueue"
)

// failureCode is the return code of every failure, as in QBroker.
const failureCode = "4"

type persister struct {
	*pool.Pool
	*settings
	env    *node.Env
	db     *database.DB
	format *format
}

func (p *persister) Close() error {
	defer p.db.Close()
	return p.Pool.Close()
}

func (p *persister) handle(ctx context.Context, d *xqueue.Delivery) {
	r := newResult(p.format, p.jsonColumns, p.env.Budget)
	count, err := p.fill(ctx, r, &template.Scope{Message: d.Message})
	if err != nil {
		d.Fail(failureCode, p.explain(err, d.Message))
		return
	}
	properties := xqueue.Props(d.Via.RCField, "0", p.resultField, strconv.FormatInt(count, 10))
	if p.tasks != "" {
		properties = append(properties, xqueue.Property{Name: xqueue.MapProperty, Value: p.tasks})
	}
	if p.operation == opUpdate && r.columns == nil && d.Outcome != xqueue.Pending && d.Outcome != xqueue.Bypass {
		d.Handled() // it has stored a node's result, which its caller still wants
		return
	}
	d.Answer(xqueue.Message{Properties: properties, Body: r.body})
}

// fill writes the body of the reply, and returns the count for ResultField.
func (p *persister) fill(ctx context.Context, r *result, scope *template.Scope) (int64, error) {
	defer r.finish()
	if p.operation == opPartition {
		return p.plan(ctx, r, scope)
	}
	statement, err := p.statementFor(scope)
	if err != nil {
		return 0, err
	}
	r.body = append(r.body, r.format.open...)
	count, err := p.db.Run(ctx, statement, r)
	r.body = append(r.body, r.format.close...)
	return count, err
}

func (p *persister) plan(ctx context.Context, r *result, scope *template.Scope) (count int64, err error) {
	request := partition.Request{Key: p.key, Parts: p.parts, Size: p.size}
	if request.Table, err = p.tableFor(scope); err != nil {
		return 0, err
	}
	if request.Where, err = p.render(p.where, scope); err != nil {
		return 0, err
	}
	parts, err := partition.Plan(ctx, p.db, request)
	if err != nil {
		return 0, err
	}
	r.body = append(r.body, '[')
	for i, part := range parts {
		if i > 0 {
			r.body = append(r.body, ',')
		}
		if r.body, err = request.AppendJSON(r.body, p.db.Dialect, part); err == nil {
			err = r.account()
		}
		if err != nil {
			return 0, err
		}
	}
	r.body = append(r.body, ']')
	return int64(len(parts)), nil
}

// explain logs a database's words, and keeps them from a remote caller, who
// gets an id that finds them.
func (p *persister) explain(err error, about xqueue.Message) error {
	failure, ok := errors.AsType[*database.Error](err)
	if !ok {
		return err
	}
	id := rand.Text()[:12]
	p.env.Log.Error(failure.Summary, "link", p.env.LinkName, "id", id, "error", secret.MaskOutput(failure.Words, about))
	if p.env.Local {
		return err
	}
	return fmt.Errorf("%s; qflow's log has the cause under the id %s", failure.Summary, id)
}
