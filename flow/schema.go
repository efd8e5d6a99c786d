package flow

import (
	"encoding/json"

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
