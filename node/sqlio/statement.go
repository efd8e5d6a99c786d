package sqlio

import (
	"fmt"

	"qflow/internal/partition"
	"qflow/internal/sqltext"
	"qflow/internal/template"
	"qflow/internal/text"
)

// statementFor is the query or update that a message asks for.
func (s *settings) statementFor(scope *template.Scope) (sqltext.Statement, error) {
	if s.sqlField == "" {
		return s.render(s.statement, scope)
	}
	sql, found := text.View(scope.Body), true
	if s.sqlField != template.Body {
		sql, found = scope.Properties.Lookup(s.sqlField)
	}
	if !found {
		return sqltext.Statement{}, fmt.Errorf("the message has no property %q to take the statement from", s.sqlField)
	}
	statement, err := s.source.Dialect.Check(sql, s.access())
	if err != nil {
		err = fmt.Errorf("the statement in %s: %w", s.sqlField, err)
	}
	return statement, err
}

// render gives no SQL for a template that is absent.
func (s *settings) render(t sqltext.Template, scope *template.Scope) (statement sqltext.Statement, err error) {
	b := sqltext.Builder{Dialect: s.source.Dialect}
	if t != nil {
		err = t(&b, scope)
	}
	return b.Statement(), err
}

// tableOfPart is the name as the plan gave it, with any schema and quotes.
const tableOfPart = "##body.Table##"

// tableFor is the name of the table for a message, not yet quoted.
func (s *settings) tableFor(scope *template.Scope) (string, error) {
	if s.operation != opPartition && s.table.String() == tableOfPart {
		return s.table.Render(scope)
	}
	name, err := s.table.Append(nil, scope, func(dst []byte, f *template.Field, value string) ([]byte, error) {
		if !sqltext.IsPlainName(value) {
			return nil, fmt.Errorf("##%s## in Table must be letters, digits and _, not %.60q", f.Name, value)
		}
		return append(dst, value...), nil
	})
	return text.View(name), err
}

func (s *settings) writeTable(b *sqltext.Builder, scope *template.Scope) error {
	name, err := s.tableFor(scope)
	if err == nil {
		name, err = b.Dialect.Table(name)
		b.SQL(name)
	}
	return err
}

// writePartition takes only the bounds from the body, and those as values.
func (s *settings) writePartition(b *sqltext.Builder, scope *template.Scope) error {
	keys, err := partition.ParseRange(scope.Body)
	if err != nil {
		return fmt.Errorf("##partition##: %w", err)
	}
	if s.where != nil {
		b.SQL("((")
		if err := s.where(b, scope); err != nil {
			return err
		}
		b.SQL(") AND ")
		defer b.SQL(")")
	}
	return s.key.Condition(b, keys)
}
