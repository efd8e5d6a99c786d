// Package sqlio is the SQLPersister, which answers a link's messages from
// PostgreSQL, MySQL, MariaDB or SQLite.
package sqlio

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"qflow/internal/config"
	"qflow/internal/database"
	"qflow/internal/partition"
	"qflow/internal/pool"
	"qflow/internal/sqltext"
	"qflow/internal/template"
	"qflow/node"
)

// Classes has the SQLPersister, for a flow to use.
func Classes() []node.Class {
	return []node.Class{{
		Names:        []string{"SQLPersister", "JDBCPersister", "org.qbroker.persister.JDBCPersister"},
		NewPersister: func() node.PersisterSettings { return new(settings) },
	}}
}

// The operations.
const (
	opQuery     = "query"
	opUpdate    = "update"
	opPartition = "partition"
)

type settings struct {
	source                         database.Source
	operation                      string
	sqlField                       string
	resultType, resultField, tasks string
	parts, size, concurrency       int
	jsonColumns                    []string

	// These are compiled from the keys, once the dialect is known.
	table            *template.Template
	key              partition.Key
	statement, where sqltext.Template
}

// written holds the keys that cannot be read without knowing the dialect.
type written struct {
	statement, table, where config.At[*template.Template]
	key                     config.At[[]string]
}

// resultNumbers are QBroker's numbers for the result types.
var resultNumbers = map[string]string{"8": "json", "4": "xml", "1": "text"}

func (s *settings) Declare(k *config.Keys) {
	var w written
	located := config.Located(template.Type)
	resultType := config.Convert(config.Enum("json", "xml", "text", "8", "4", "1"), func(name string) string {
		return cmp.Or(resultNumbers[name], name)
	})
	config.Key(k, "URI", &s.source, config.Scalar(database.ParseURI), "The database: postgres://host/name, mysql://host/name or sqlite:path.").Required().Secret()
	config.Key(k, "Username", &s.source.Username, config.String, "The user to log in as, in place of the URI's.")
	config.Key(k, "Password", &s.source.Password, config.String, "That user's password.").Secret()
	config.Key(k, "Operation", &s.operation, config.Enum(opQuery, opUpdate, opPartition), "Whether to read, to write, or to cut a table into even parts.").Default(opQuery)
	config.Key(k, "ResultField", &s.resultField, config.Name, "The property of the reply that holds the number of rows, or of parts.").Default("SQLResult")
	config.Key(k, "Concurrency", &s.concurrency, config.Count, "The most statements at once, each on a connection of its own.").Default("8")
	given := keysGiven{
		statement:  config.Key(k, "Template", &w.statement, located, "The statement. Its ##fields## are bound as parameters."),
		sqlField:   config.Key(k, "SQLField", &s.sqlField, config.Name, "The property, or body, to run as the statement: callers may then run any SQL."),
		resultType: config.Key(k, "ResultType", &s.resultType, resultType, "The format of the rows: json, xml or text.").Default("json"),
		table:      config.Key(k, "Table", &w.table, located, "The table to cut, or the one that ##table## stands for. Its ##fields## must be plain names."),
		key:        config.Key(k, "Key", &w.key, config.Located(config.OneOrList(config.Name)), "The column, or columns, that the table is cut by."),
		where:      config.Key(k, "Where", &w.where, located, "A condition on the rows to cut, or one that ##partition## includes."),
		parts:      config.Key(k, "Parts", &s.parts, config.Int(1, partition.MaxParts), "The number of parts to cut the table into."),
		size:       config.Key(k, "Size", &s.size, config.Count, "The most rows in a part."),
	}
	config.Key(k, "JSONColumns", &s.jsonColumns, config.OneOrList(config.Name), "The columns whose text is JSON, where the database does not say so, as MariaDB does not.")
	config.Key(k, "Map", &s.tasks, config.Name, "A task name: the parts, or the rows, are then answered as tasks, with Qflow-Map.")
	k.Check(func(d *config.Decoder, object config.Pos) {
		if (s.operation == opPartition || s.tasks != "") && (s.resultType == "xml" || s.resultType == "text") {
			refuse(d, "parts and tasks are answered in JSON: remove ResultType", given.resultType)
		}
		switch s.operation {
		case opPartition:
			given.checkPartition(d, object)
		case opQuery, opUpdate:
			given.checkStatement(d, object, w.statement.Value)
		}
		if s.source.Dialect != 0 {
			s.compile(d, w)
		}
	})
}

// keysGiven tells which of the keys that depend on the operation are there.
type keysGiven struct {
	statement, sqlField, resultType, table, key, where, parts, size *config.Declared
}

func (g keysGiven) checkPartition(d *config.Decoder, object config.Pos) {
	refuse(d, "a partition runs no statement of yours: remove this key", g.statement, g.sqlField)
	if !g.table.Given() || !g.key.Given() {
		d.Errorf(object, "a partition needs Table and Key: add them")
	}
	if g.parts.Given() == g.size.Given() {
		d.Errorf(object, "a partition needs either Parts or Size: give one")
	}
}

func (g keysGiven) checkStatement(d *config.Decoder, object config.Pos, statement *template.Template) {
	refuse(d, `this key is for the Operation "partition": set that, or remove the key`, g.parts, g.size)
	if g.statement.Given() == g.sqlField.Given() {
		d.Errorf(object, "a SQLPersister needs either Template, with its statement, or SQLField, to run what callers send: give one")
	}
	if g.sqlField.Given() {
		d.Notef(g.sqlField.Pos(), "with SQLField, whoever can send to this flow may run any SQL as this database's user; a Template allows only its own statement")
	}
	if g.statement.Given() && statement == nil {
		return // already reported
	}
	if !hasField(statement, partitionField) {
		refuse(d, "this key has no effect unless the Template has ##partition##: add that, or remove the key", g.key, g.where)
	} else if !g.key.Given() {
		d.Errorf(g.statement.Pos(), "##partition## needs Key: add the one that the plan is made with")
	}
	if g.table.Given() && !hasField(statement, tableField) {
		d.Notef(g.table.Pos(), "Table has no effect unless the Template has ##table##")
	}
}

func refuse(d *config.Decoder, why string, keys ...*config.Declared) {
	for _, key := range keys {
		if key.Given() {
			d.Errorf(key.Pos(), "%s", why)
		}
	}
}

func hasField(t *template.Template, name string) bool {
	return t != nil && slices.ContainsFunc(t.Parts(), func(p template.Part) bool { return p.Field != nil && p.Field.Name == name })
}

// The fields of a Template that stand for code.
const (
	partitionField = "partition"
	tableField     = "table"
)

func (s *settings) compile(d *config.Decoder, w written) {
	dialect := s.source.Dialect
	report := func(name string, pos config.Pos, err error) {
		if err != nil {
			d.Errorf(pos, "%s: %v", name, err)
		}
	}
	var err error
	code := map[string]sqltext.Template{partitionField: s.writePartition}
	if w.table.Set {
		s.table, code[tableField] = w.table.Value, s.writeTable
		var sample string
		for _, part := range s.table.Parts() {
			sample += cmp.Or(part.Literal, "x")
		}
		_, err = dialect.Table(sample)
		report("Table", w.table.Pos, err)
	}
	if w.key.Set {
		s.key, err = dialect.Columns(strings.Join(w.key.Value, ","))
		report("Key", w.key.Pos, err)
	}
	if w.where.Set {
		s.where, err = dialect.Compile(w.where.Value, sqltext.Condition, nil)
		report("Where", w.where.Pos, err)
	}
	if w.statement.Set {
		s.statement, err = dialect.Compile(w.statement.Value, s.access(), code)
		report("Template", w.statement.Pos, err)
	}
}

func (s *settings) access() sqltext.Access {
	if s.operation == opQuery {
		return sqltext.Read
	}
	return sqltext.Write
}

func (s *settings) Traits() node.Traits {
	if s.tasks != "" { // its replies are replaced by those of their tasks, and never reduced
		return node.Traits{StatementField: s.sqlField}
	}
	return node.Traits{Replies: s.resultType, StatementField: s.sqlField}
}

var modes = map[string]database.Mode{opQuery: database.Query, opUpdate: database.Update, opPartition: database.Plan}

func (s *settings) Open(_ context.Context, env *node.Env) (node.Persister, error) {
	source := s.source
	source.Dir = env.Dir
	db, err := database.Open(source, modes[s.operation])
	if err != nil {
		return nil, err
	}
	p := &persister{settings: s, env: env, db: db, format: formats[s.resultType]}
	if s.tasks != "" {
		p.format = taskFormat
	}
	p.Pool = pool.New(s.concurrency, p.handle)
	return p, nil
}
