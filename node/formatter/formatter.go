// Package formatter has the FormatPersister, which answers in process with a
// message that templates have changed.
package formatter

import (
	"context"
	"slices"

	"qflow/internal/config"
	"qflow/internal/pool"
	"qflow/internal/template"
	"qflow/node"
	"qflow/xqueue"
)

// Classes returns FormatPersister.
func Classes() []node.Class {
	return []node.Class{{
		Names:        []string{"FormatPersister", "org.qbroker.persister.FormatPersister"},
		NewPersister: func() node.PersisterSettings { return new(formatter) },
	}}
}

// A formatter is its own settings, since it holds nothing open.
type formatter struct {
	edits       []*template.Edit
	concurrency int
}

var editType = config.Object("an entry of FormatterArgument", (*template.Edit).Declare)

func (f *formatter) Declare(k *config.Keys) {
	config.Key(k, "FormatterArgument", &f.edits, config.OneOrList(editType),
		"The changes, in order, each with a FieldName and a Template or Substitution. Without any, the message is its own answer.")
	config.Key(k, "Concurrency", &f.concurrency, config.Count,
		"How many messages may be formatted at once, where a Substitution could be slow.").Default("16")
}

func (f *formatter) Traits() node.Traits {
	return node.Traits{Immediate: !slices.ContainsFunc(f.edits, (*template.Edit).MayStall)}
}

func (f *formatter) Open(context.Context, *node.Env) (node.Persister, error) {
	if f.Traits().Immediate {
		return f, nil
	}
	return pool.New(f.concurrency, func(_ context.Context, d *xqueue.Delivery) { f.Consume(d) }), nil
}

func (*formatter) Close() error { return nil }

// Consume applies the edits, each to the result of the one before.
func (f *formatter) Consume(d *xqueue.Delivery) {
	m, rcField := d.Message, d.Via.RCField
	needsCode := d.Outcome != xqueue.NoHit
	for _, edit := range f.edits {
		var err error
		if m, err = edit.Apply(&template.Scope{Message: m}); err != nil {
			d.Fail(xqueue.LocalCode, err)
			return
		}
		needsCode = needsCode && edit.FieldName() != rcField
	}
	if needsCode && m.Properties.Get(rcField) != "0" {
		m.Properties = m.Properties.With(xqueue.Property{Name: rcField, Value: "0"})
	}
	d.Answer(m)
}
