package flow

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"qflow/internal/config"
	"qflow/node"
)

// An endpoint is a receiver or a persister of a flow file.
type endpoint struct {
	name, link config.At[string]
	class      string
	source     config.Value // as it was written
	// settings is nil if only the nodes were read, or the class is unknown.
	settings node.Settings
}

func (e *endpoint) traits() node.Traits {
	if e.settings == nil {
		return node.Traits{}
	}
	return e.settings.Traits()
}

// A side is the end of a flow at which an endpoint stands.
type side string

const (
	receiver  side = "receiver"
	persister side = "persister"
)

// newSettings is nil for a class of the other side.
func (s side) newSettings(class node.Class) node.Settings {
	switch {
	case s == receiver && class.NewReceiver != nil:
		return class.NewReceiver()
	case s == persister && class.NewPersister != nil:
		return class.NewPersister()
	}
	return nil
}

func (e *endpoint) declare(k *config.Keys, class node.Class) {
	config.Key(k, "Name", &e.name, config.Located(config.Name), "Its name, for logs and metrics.").Required()
	config.Key(k, "ClassName", new(string), config.Enum(class.Names...), "Its kind.").Required()
	config.Key(k, "LinkName", &e.link, config.Located(config.Name), "The link that it feeds, or takes from.").Required()
	e.settings.Declare(k)
	k.Part()
}

func (l *loader) endpointType(s side) config.Type[*endpoint] {
	return config.Type[*endpoint]{
		Decode: func(d *config.Decoder, v config.Value) (*endpoint, bool) { return l.decodeEndpoint(d, v, s) },
		Schema: func() *config.Schema {
			schema := new(config.Schema)
			for _, class := range l.options.Classes {
				if e := (&endpoint{settings: s.newSettings(class)}); e.settings != nil {
					choice := config.ObjectSchema(func(k *config.Keys) { e.declare(k, class) })
					choice.Title, choice.Properties["ClassName"].Pattern = class.Names[0], anyOfNames(class.Names)
					schema.AnyOf = append(schema.AnyOf, choice)
				}
			}
			return schema
		},
	}
}

func (l *loader) decodeEndpoint(d *config.Decoder, v config.Value, s side) (*endpoint, bool) {
	if v.Kind() != config.ObjectKind {
		d.Invalid(v, "want a %s as an object in { }, not %s", s, v.Kind())
		return nil, false
	}
	located := func(key string) config.At[string] {
		member := v.Member(key)
		text, err := expandVariables(member.Text())
		if err != nil { // it is reported when the settings are read
			text = member.Text()
		}
		return config.At[string]{Value: text, Pos: member.Pos(), Set: member.Kind() != config.Absent}
	}
	e, className := &endpoint{name: located("Name"), link: located("LinkName"), source: v}, located("ClassName")
	if l.reading == nodesOnly {
		return e, true
	}
	var known []string
	for _, class := range l.options.Classes {
		named := slices.ContainsFunc(class.Names, func(name string) bool { return strings.EqualFold(name, className.Value) })
		if e.settings = s.newSettings(class); e.settings == nil && named {
			d.Errorf(className.Pos, "ClassName: %s is no %s: move it to the other list, of Receiver and Persister", class.Names[0], s)
			return e, true
		} else if e.settings == nil {
			continue
		}
		if named {
			e.class = class.Names[0]
			return e, decodeExpanded(d, v, "the "+e.class, func(k *config.Keys) { e.declare(k, class) })
		}
		known = append(known, class.Names[0])
	}
	e.settings = nil
	if className.Set && len(known) == 0 {
		d.Errorf(className.Pos, "ClassName: this program has no %s class %q: pass it in flow.Options.Classes", s, className.Value)
	} else if className.Set {
		shortName := className.Value[strings.LastIndexByte(className.Value, '.')+1:]
		d.Errorf(className.Pos, "ClassName: qflow has no %s class %q; %s", s, className.Value, config.Suggest(shortName, known))
	} else {
		d.Errorf(v.Pos(), "a %s lacks ClassName: add it; %s", s, config.Suggest("", known))
	}
	return e, true
}

// decodeExpanded decodes an object in whose values environment variables are expanded.
func decodeExpanded(d *config.Decoder, v config.Value, what string, declare func(*config.Keys)) bool {
	d.Expand = expandVariables
	defer func() { d.Expand = nil }()
	return d.Object(v, what, declare)
}

var (
	// A ${ before anything but a letter is not a variable: ${1} is a group in a Substitution.
	reference = regexp.MustCompile(`\$\$\{|\$\{[A-Za-z_][^}]*\}?`)
	variable  = regexp.MustCompile(`(?s)^\$\{(\w+)(:-.*)?\}$`)
)

// expandVariables replaces ${NAME} and ${NAME:-default}. $${ is a plain ${.
func expandVariables(text string) (string, error) {
	var faults []string
	expanded := reference.ReplaceAllStringFunc(text, func(written string) string {
		parts := variable.FindStringSubmatch(written)
		if written == "$${" {
			return "${"
		} else if parts == nil || strings.Contains(parts[2], "${") {
			faults = append(faults, "a ${ here begins no variable: write ${NAME} or ${NAME:-default}, or $${ for a plain ${")
			return ""
		}
		name, fallback := parts[1], parts[2]
		value, set := os.LookupEnv(name)
		if value == "" && fallback != "" {
			return strings.TrimPrefix(fallback, ":-")
		} else if !set {
			faults = append(faults, fmt.Sprintf("the variable %s is not set: set it, or give a default as in ${%[1]s:-text}", name))
		}
		return value
	})
	if len(faults) > 0 {
		return "", errors.New(strings.Join(slices.Compact(faults), "; "))
	}
	return expanded, nil
}
