package config

import (
	"slices"
	"strings"
)

// Keys are the declared keys of one object.
type Keys struct {
	declared []*Declared
	unused   []string // keys that load with a note, unless they are declared
	// spare is the type of the undeclared keys that the object may refer to.
	spare   func() *Schema
	claimed map[Pos]bool
	object  Value
	checks  []func(*Decoder, Pos)
}

// Declared is one key. Its methods refine the declaration.
type Declared struct {
	name, help       string
	fallback         string
	required, secret bool
	decode           func(*Decoder, Value)
	schema           func() *Schema
	given            Value
}

// Key declares a key whose value is decoded into *into, which keeps what it
// held if the key is absent. The help is a sentence for the user's editor.
func Key[T any](k *Keys, name string, into *T, t Type[T], help string) *Declared {
	key := &Declared{name: name, help: help, schema: t.Schema, decode: func(d *Decoder, v Value) {
		if value, ok := t.Decode(d, v); ok {
			*into = value
		}
	}}
	k.declared = append(k.declared, key)
	return key
}

// Required makes the absence of the key an error.
func (key *Declared) Required() *Declared {
	key.required = true
	return key
}

// Default is decoded as a string in place of an absent value. It is for plain
// types: a [Located] value would count as set.
func (key *Declared) Default(text string) *Declared {
	key.fallback = text
	return key
}

// Secret keeps the value out of error messages.
func (key *Declared) Secret() *Declared {
	key.secret = true
	return key
}

// Given reports whether the object has the key, even with a wrong value. It is
// for the functions passed to [Keys.Check].
func (key *Declared) Given() bool { return key.given.Kind() != Absent }

// Pos is the place of the key's value, if it was [Declared.Given].
func (key *Declared) Pos() Pos { return key.given.Pos() }

// Check adds a function that runs once the keys are decoded, even after
// errors, to check them against each other. It gets the place of the object.
func (k *Keys) Check(check func(d *Decoder, object Pos)) { k.checks = append(k.checks, check) }

// unusedQBrokerKeys load in any part or ruleset, and have no effect.
var unusedQBrokerKeys = []string{
	"Site", "Category", "Type", "Mode", "XAMode", "MaxNumberRule", "MaxGroup", "MaxNumberFlow",
	"WaitTime", "BufferSize", "DBDriver", "LogDir", "CountField", "SessionSize",
}

// Part declares what any part of a flow or ruleset may have: a Description,
// and the keys of QBroker that mean nothing here.
func (k *Keys) Part() {
	Key(k, "Description", new(string), String, "A note for readers; it has no effect.")
	k.unused = unusedQBrokerKeys
}

// Referable is t, or a name that stands for another key of the object being
// declared. That key is then no longer unknown. A name that is no key is
// passed to elsewhere, which reports it or returns its value.
func Referable[T any](k *Keys, t Type[T], elsewhere func(d *Decoder, name Value) Value) Type[T] {
	k.spare = schemaOf("object")
	var byName map[string][2]Value
	listed := map[string]bool{}
	byReference := Type[T]{func(d *Decoder, name Value) (value T, ok bool) {
		if listed[name.Text()] {
			d.Invalid(name, "%q is listed twice: keep one", name.Text())
			return value, false
		}
		listed[name.Text()] = true
		if byName == nil {
			byName = map[string][2]Value{}
			for key, member := range k.object.Members() {
				byName[strings.ToLower(key.Text())] = [2]Value{key, member}
			}
		}
		member, found := byName[strings.ToLower(name.Text())]
		if found && k.find(name.Text()) == nil {
			k.claimed[member[0].Pos()] = true
			return t.Decode(d, member[1])
		}
		if v := elsewhere(d, name); v.Kind() != Absent {
			return t.Decode(d, v)
		}
		return value, false
	}, schemaOf("string")}
	return Either(StringKind, byReference, t)
}

// Object is an object whose keys declare states, in any letter case. What
// names it in errors, as in "a ruleset". Declare is called for each object.
func Object[T any](what string, declare func(*T, *Keys)) Type[*T] {
	return Type[*T]{func(d *Decoder, v Value) (*T, bool) {
		value := new(T)
		return value, d.Object(v, what, func(k *Keys) { declare(value, k) })
	}, func() *Schema { return ObjectSchema(func(k *Keys) { declare(new(T), k) }) }}
}

// Object decodes an object into the places that declare names. It returns
// false if v is no object.
func (d *Decoder) Object(v Value, what string, declare func(*Keys)) bool {
	if v.Kind() != ObjectKind {
		d.Invalid(v, "want %s as an object in { }, not %s", what, v.Kind())
		return false
	}
	k := &Keys{object: v, claimed: map[Pos]bool{}}
	declare(k)
	undeclared := k.match(d)
	outerKey, outerSecret := d.key, d.secret
	for _, key := range k.declared {
		d.key, d.secret = key.name, outerSecret || key.secret
		switch {
		case key.Given():
			key.decode(d, key.given)
		case key.required:
			d.Errorf(v.Pos(), "%s lacks %s: add it. %s", what, key.name, key.help)
		case key.fallback != "":
			key.decode(d, stringValue(key.fallback))
		}
		key.decode, key.schema = nil, nil // its declarer may keep the key for long
	}
	d.key, d.secret = outerKey, outerSecret
	for _, name := range undeclared {
		isName := func(key string) bool { return strings.EqualFold(key, name.Text()) }
		switch {
		case d.Full() || k.claimed[name.Pos()]:
		case slices.ContainsFunc(k.unused, isName):
			d.Notef(name.Pos(), "%s is a QBroker key with no effect in qflow; you may remove it", name.Text())
		default:
			d.Errorf(name.Pos(), "unknown key %.100q in %s; %s", name.Text(), what, k.fixFor(name))
		}
	}
	for _, check := range k.checks {
		check(d, v.Pos())
	}
	return true
}

// match gives each declared key its value, and returns the other names.
func (k *Keys) match(d *Decoder) (undeclared []Value) {
	seen := map[string]bool{}
	for name, value := range k.object.Members() {
		lower := strings.ToLower(name.Text())
		if seen[lower] {
			d.Errorf(name.Pos(), "the key %.100q is repeated: keep one", name.Text())
		} else if key := k.find(lower); key != nil {
			key.given = value
		} else {
			undeclared = append(undeclared, name)
		}
		seen[lower] = true
	}
	return undeclared
}

func (k *Keys) find(name string) *Declared {
	for _, key := range k.declared {
		if strings.EqualFold(key.name, name) {
			return key
		}
	}
	return nil
}

// fixFor says what to do about an unknown key.
func (k *Keys) fixFor(name Value) string {
	var names []string
	for _, key := range k.declared {
		names = append(names, key.name)
	}
	fix := Suggest(name.Text(), names)
	if k.spare != nil && strings.HasPrefix(fix, "use") {
		return "if it holds a part or a ruleset, list its name; else " + fix
	}
	return fix
}

// ObjectSchema describes the object whose keys declare states.
func ObjectSchema(declare func(*Keys)) *Schema {
	k := &Keys{}
	declare(k)
	schema := &Schema{Type: []string{"object"}, Properties: map[string]*Schema{}, AdditionalProperties: &Schema{Not: &Schema{}}}
	if k.spare != nil {
		schema.AdditionalProperties = k.spare()
	}
	for _, name := range k.unused {
		schema.Properties[name] = &Schema{Description: "A key of QBroker that has no effect in qflow."}
	}
	for _, key := range k.declared {
		property := key.schema()
		property.Description, property.Default = key.help, key.fallback
		schema.Properties[key.name] = property
		if key.required {
			schema.Required = append(schema.Required, key.name)
		}
	}
	return schema
}
