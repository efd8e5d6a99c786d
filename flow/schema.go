package flow

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"qflow/internal/config"
	"qflow/node"
)

// Schema returns the JSON Schema of a flow file with these classes. It comes
// from the declarations that the decoder reads.
func Schema(o Options) ([]byte, error) {
	l := &loader{flow: new(Flow), options: o}
	wholeFlow := config.ObjectSchema(l.declare)
	loneNode := config.ObjectSchema(func(k *config.Keys) { l.declareLoneNode(new(node.Spec), k) })
	return json.MarshalIndent(&config.Schema{
		Dialect: "http://json-schema.org/draft-07/schema#",
		Title:   "A qflow flow, or one MapReduceNode",
		AnyOf:   []*config.Schema{wholeFlow, loneNode},
	}, "", "  ")
}

// anyOfNames is a pattern for a variable, or these names in any letter case. By
// it an editor knows an endpoint's class, and offers only the keys of that class.
func anyOfNames(names []string) string {
	var pattern strings.Builder
	pattern.WriteString(`\$\{`)
	for _, name := range names {
		pattern.WriteString("|^")
		for _, r := range regexp.QuoteMeta(name) {
			if unicode.IsLetter(r) { // JSON Schema's patterns have no (?i)
				fmt.Fprintf(&pattern, "[%c%c]", unicode.ToUpper(r), unicode.ToLower(r))
			} else {
				pattern.WriteRune(r)
			}
		}
		pattern.WriteByte('$')
	}
	return pattern.String()
}
