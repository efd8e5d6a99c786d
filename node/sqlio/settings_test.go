package sqlio

import (
	"cmp"
	"strings"
	"testing"

	"qflow/node"
)

func TestBadSettings(t *testing.T) {
	const secret = "hunter2"
	for want, k := range map[string]keys{
		"write postgres://":           {"URI": "oracle://u:" + secret + "@h/d", "Template": "SELECT 1"},
		"percent-encode":              {"URI": "postgres://u:12/" + secret + "@h/d", "Template": "SELECT 1"},
		"give a password in Password": {"URI": "mysql://u:" + secret + "@tcp(h:3306)/d", "Template": "SELECT 1"},
		"the path of a database file": {"URI": "sqlite::memory:", "Template": "SELECT 1"},
		"either Template":             {},
		"or SQLField":                 {"Template": "SELECT 1", "SQLField": "body"},
		`use the Operation "update"`:  {"Template": "DELETE FROM t"},
		"only one statement":          {"Template": "DELETE FROM t; DELETE FROM u", "Operation": "update"},
		"write ##table##":             {"Template": "SELECT * FROM ##body.Table##"},
		"##partition## needs Key":     {"Template": "SELECT * FROM t WHERE ##partition##"},
		"has ##partition##":           {"Template": "DELETE FROM t", "Operation": "update", "Where": "old"},
		"a ( is never closed":         {"Template": "SELECT (1"},
		"tasks are answered in JSON":  {"Template": "SELECT 1", "Map": "row", "ResultType": "text"},
		`for the Operation "partitio`: {"Template": "SELECT 1", "Parts": 2},
		"needs Table and Key":         {"Operation": "partition", "Table": "t", "Parts": 2},
		"either Parts or Size":        {"Operation": "partition", "Table": "t", "Key": "id", "Parts": 2, "Size": 2},
		"answered in JSON":            {"Operation": "partition", "Table": "t", "Key": "id", "Parts": 2, "ResultType": "xml"},
		`Key: "id + 1" is not a name`: {"Operation": "partition", "Table": "t", "Key": "id + 1", "Parts": 2},
		`Table: "t x" is not a name`:  {"Operation": "partition", "Table": "t ##a##", "Key": "id", "Parts": 2},
		"Where: a ) closes nothing":   {"Operation": "partition", "Table": "t", "Key": "id", "Parts": 2, "Where": "a) OR (b"},
	} {
		k["URI"] = cmp.Or[any](k["URI"], "sqlite:a.db")
		if _, err := decode(t, k); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("%v: got %v, want %q", k, err, want)
		}
	}
}

func TestTraits(t *testing.T) {
	s, err := decode(t, keys{"URI": "mysql://h/d", "SQLField": "SQL", "ResultType": 4})
	equal(t, err, nil)
	equal(t, s.Traits(), node.Traits{Replies: "xml", StatementField: "SQL"})
}
