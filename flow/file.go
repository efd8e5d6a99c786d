package flow

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"qflow/internal/config"
	"qflow/node"
)

// A reading is how much of a flow file is read.
type reading bool

const (
	withEndpoints reading = true
	// nodesOnly skips the settings of endpoints, so replay needs none of their variables.
	nodesOnly reading = false
)

// A loader fills a flow from its file.
type loader struct {
	flow      *Flow
	options   Options
	reading   reading
	configDir string
}

func (l *loader) load(d *config.Decoder, file config.Value) {
	f := l.flow
	if file.Has("Cases") {
		d.Errorf(file.Pos(), "this is a scenario, not a flow: run it with `qflow replay`")
		return
	}
	if !file.Has("Node") && !file.Has("Persister") && (file.Has("OutLink") || file.Has("LinkName") || file.Has("Ruleset")) {
		spec := new(node.Spec)
		d.Object(file, "a node", func(k *config.Keys) { l.declareLoneNode(spec, k) })
		f.name, f.nodes = spec.Name.Value, []*node.Spec{spec}
		return
	}
	errorsBefore := d.ErrorCount()
	d.Object(file, "the flow", l.declare)
	if len(f.nodes)+len(f.persisters) == 0 && d.ErrorCount() == errorsBefore {
		d.Errorf(file.Pos(), "the flow has nothing to run: add a Node")
	}
	for _, path := range []*string{&f.nats.CredsFile, &f.nats.NKeyFile, &f.nats.CAFile, &f.nats.CertFile, &f.nats.KeyFile} {
		// The NATS client expands a leading ~ in the name of a credentials file.
		if *path != "" && !strings.HasPrefix(*path, "~") {
			*path = config.Resolve(f.dir, *path)
		}
	}
	base := filepath.Base(file.Pos().File())
	f.name = cmp.Or(f.name, strings.TrimSuffix(base, filepath.Ext(base)))
}

func declareSchemaKey(k *config.Keys) {
	config.Key(k, "$schema", new(string), config.String, "Where an editor finds this file's JSON Schema, which `qflow schema` prints.")
}

func (l *loader) declareLoneNode(spec *node.Spec, k *config.Keys) {
	declareSchemaKey(k)
	spec.Declare(k, l.options.Reducers)
}

func (l *loader) declare(k *config.Keys) {
	f := l.flow
	nodeType := config.Object("a node", func(spec *node.Spec, k *config.Keys) { spec.Declare(k, l.options.Reducers) })
	declareSchemaKey(k)
	config.Key(k, "Name", &f.name, config.Name, "The name of the flow. Daemons that run flows of one name share the load.")
	config.Key(k, "ConfigDir", &l.configDir, config.String, "The folder of the parts that are given by name; by default that of this file.")
	config.Key(k, "NATS", &f.nats, l.natsType(), "The NATS server, and how to log in to it.")
	config.Key(k, "Receiver", &f.receivers, config.OneOrList(config.Referable(k, l.endpointType(receiver), l.readPart)),
		"Where messages come from: objects, or the names of keys or files that hold them.")
	config.Key(k, "Node", &f.nodes, config.OneOrList(config.Referable(k, nodeType, l.readPart)),
		"The MapReduceNodes: objects, or the names of keys or files that hold them.")
	config.Key(k, "Persister", &f.persisters, config.OneOrList(config.Referable(k, l.endpointType(persister), l.readPart)),
		"Where messages and sub-requests go: objects, or the names of keys or files that hold them.")
	k.Part()
}

func (l *loader) natsType() config.Type[node.NATSSettings] {
	return config.Type[node.NATSSettings]{
		Decode: func(d *config.Decoder, v config.Value) (settings node.NATSSettings, ok bool) {
			if l.reading == withEndpoints {
				ok = decodeExpanded(d, v, "the NATS section", settings.Declare)
			}
			return settings, ok
		},
		Schema: func() *config.Schema { return config.ObjectSchema(new(node.NATSSettings).Declare) },
	}
}

// readPart finds a part that is given by name, and is no key of the flow file.
func (l *loader) readPart(d *config.Decoder, name config.Value) config.Value {
	dir := config.Resolve(l.flow.dir, l.configDir)
	path := filepath.Join(dir, name.Text()+".json")
	part, err := d.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		d.Invalid(name, "%q is neither a key of this file nor the file %s: add one, or write the part here", name.Text(), path)
	} else if err != nil {
		d.Invalid(name, "%v", err)
	}
	return part
}
