package partition

import (
	"regexp"
	"testing"

	"qflow/internal/sqltext"
)

// conditionCode is all that a condition on the columns a and b may be made of.
var conditionCode = regexp.MustCompile(`^(a|b|AND|OR|IS|NOT|NULL|CAST|AS|DECIMAL|[\d (),<=>?$]|x'[0-9a-f]*'|'\\x[0-9a-f]*'::bytea)*$`)

// FuzzRange holds that nothing in a part becomes code.
func FuzzRange(f *testing.F) {
	for _, part := range []string{
		`{"Start":null,"End":[1,"x') OR 1"]}`, `{"Start":[-1.5e3,{"Hex":"00ff"}],"End":[true,0.25]}`, `{"Start":7,"End":[]}`, `["Start"]`, ` 1`,
	} {
		f.Add([]byte(part))
	}
	f.Fuzz(func(t *testing.T, part []byte) {
		r, err := ParseRange(part)
		if err != nil {
			return
		}
		for _, dialect := range []sqltext.Dialect{sqltext.PostgreSQL, sqltext.MySQL, sqltext.SQLite} {
			for _, key := range []Key{{"a"}, {"a", "b"}} {
				b := sqltext.Builder{Dialect: dialect}
				if key.Condition(&b, r) == nil && !conditionCode.MatchString(b.Statement().SQL) {
					t.Fatalf("got %s", b.Statement().SQL)
				}
			}
		}
	})
}
