package config

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// A Type decodes one kind of value and describes it.
type Type[T any] struct {
	// Decode reports each fault to the decoder. It returns false if there is
	// no value to use; a list or an object keeps the parts that were right.
	Decode func(*Decoder, Value) (T, bool)
	Schema func() *Schema
}

// Scalar is a string, number or boolean whose text is read by parse. An error
// from parse says what is wrong and the fix; the key and the text are added to it.
func Scalar[T any](parse func(string) (T, error), jsonTypes ...string) Type[T] {
	decode := func(d *Decoder, v Value) (value T, ok bool) {
		if kind := v.Kind(); kind == NullKind || kind >= ListKind {
			d.Invalid(v, "want a single value here, not %s", kind)
			return value, false
		}
		text, err := v.Text(), error(nil)
		if d.Expand != nil {
			if text, err = d.Expand(text); err != nil {
				d.Invalid(v, "%v", err)
				return value, false
			}
		}
		if value, err = parse(text); err != nil && d.secret {
			d.Invalid(v, "%v", err)
		} else if err != nil {
			d.Invalid(v, `"%.200s": %v`, v.Text(), err)
		}
		return value, err == nil
	}
	return Type[T]{decode, schemaOf(append(jsonTypes, "string")...)}
}

// String is any text. A number or boolean stands for the way it is written.
var String = Scalar(func(text string) (string, error) { return text, nil }, "number", "boolean")

// Name is text that is not blank.
var Name = Scalar(func(text string) (string, error) {
	if strings.TrimSpace(text) == "" {
		return "", fmt.Errorf("must not be empty")
	}
	return text, nil
})

// Bool is true or false, bare or quoted, in any letter case.
var Bool = Scalar(func(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true":
		return true, nil
	case "false":
		return false, nil
	}
	return false, fmt.Errorf("write true or false")
}, "boolean")

// Int is a whole number from least to most.
func Int(least, most int) Type[int] {
	return Scalar(func(text string) (int, error) {
		n, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("write a whole number from %d to %d", least, most)
		}
		return n, nil
	}, "integer")
}

// Count is a whole number from 1, and CountOrZero one from 0.
var (
	Count       = Int(1, math.MaxInt32)
	CountOrZero = Int(0, math.MaxInt32)
)

// MaxDuration keeps sums of times far from overflow.
const MaxDuration = 10 * 365 * 24 * time.Hour

// ParseDuration reads seconds ("90", "0.25") or a time with a unit ("250ms").
func ParseDuration(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	if seconds, err := strconv.ParseFloat(text, 64); err == nil {
		text = strconv.FormatFloat(seconds, 'f', -1, 64) + "s"
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 || duration > MaxDuration {
		return 0, fmt.Errorf(`write seconds (90, 0.25) or a time with a unit ("250ms", "2h"), from 0 to ten years`)
	}
	return duration, nil
}

// Duration is a time above 0, and DurationOrZero one from 0. See [ParseDuration].
var (
	DurationOrZero = Scalar(ParseDuration, "number")
	Duration       = Scalar(func(text string) (time.Duration, error) {
		duration, err := ParseDuration(text)
		if err == nil && duration == 0 {
			err = fmt.Errorf("must be above 0")
		}
		return duration, err
	}, "number")
)

// Enum is one of some names, in any letter case. It decodes to the name as given here.
func Enum(names ...string) Type[string] {
	enum := Scalar(func(text string) (string, error) {
		for _, name := range names {
			if strings.EqualFold(name, strings.TrimSpace(text)) {
				return name, nil
			}
		}
		return "", fmt.Errorf("not known; %s", Suggest(text, names))
	})
	// Examples give an editor the choices without refusing another letter case.
	enum.Schema = func() *Schema { return &Schema{Type: []string{"string", "number"}, Examples: names} }
	return enum
}

// Raw is any value, left for its user to decode.
var Raw = Type[Value]{func(_ *Decoder, v Value) (Value, bool) { return v, true }, schemaOf()}

// At is a value with its place, for checks that come after decoding.
type At[T any] struct {
	Value T
	Pos   Pos
	// Set is false if the key was absent or its value was refused.
	Set bool
}

// Located is t together with the place of each value.
func Located[T any](t Type[T]) Type[At[T]] {
	return Type[At[T]]{func(d *Decoder, v Value) (At[T], bool) {
		value, ok := t.Decode(d, v)
		return At[T]{value, v.Pos(), ok}, ok
	}, t.Schema}
}

// Convert is t with each value passed through a function.
func Convert[T, U any](t Type[T], convert func(T) U) Type[U] {
	return Type[U]{func(d *Decoder, v Value) (converted U, ok bool) {
		value, ok := t.Decode(d, v)
		if ok {
			converted = convert(value)
		}
		return converted, ok
	}, t.Schema}
}

// List is a list of t. The list that it decodes to is never nil.
func List[T any](t Type[T]) Type[[]T] {
	return Type[[]T]{func(d *Decoder, v Value) ([]T, bool) {
		if v.Kind() != ListKind {
			d.Invalid(v, "want a list in [ ], not %s", v.Kind())
			return nil, false
		}
		list := []T{}
		for element := range v.Elements() {
			if d.Full() {
				d.errorCount++ // so that no caller takes the list for whole
				break
			}
			if value, ok := t.Decode(d, element); ok {
				list = append(list, value)
			}
		}
		return list, true
	}, func() *Schema { return &Schema{Type: []string{"array"}, Items: t.Schema()} }}
}

// OneOrList is a list of t, where one value stands for a list of one.
func OneOrList[T any](t Type[T]) Type[[]T] {
	return Either(ListKind, List(t), Convert(t, func(one T) []T { return []T{one} }))
}

// Either decodes a value of the given kind with one type, and any other with another.
func Either[T any](kind Kind, ofKind, other Type[T]) Type[T] {
	return Type[T]{func(d *Decoder, v Value) (T, bool) {
		if v.Kind() == kind {
			return ofKind.Decode(d, v)
		}
		return other.Decode(d, v)
	}, func() *Schema { return &Schema{AnyOf: []*Schema{ofKind.Schema(), other.Schema()}} }}
}

// OrNull is t, or null for its zero value.
func OrNull[T any](t Type[T]) Type[T] {
	null := Type[T]{func(*Decoder, Value) (zero T, ok bool) { return zero, true }, schemaOf("null")}
	return Either(NullKind, null, t)
}

// An Entry is a member of an object whose names are the user's own.
type Entry[T any] struct {
	Name  string
	Value T
	Pos   Pos // of the name
}

// Map is an object with names of the user's choosing, which are case-sensitive.
// It decodes to its entries in order, and never to nil.
func Map[T any](t Type[T]) Type[[]Entry[T]] {
	return Type[[]Entry[T]]{func(d *Decoder, v Value) ([]Entry[T], bool) {
		if v.Kind() != ObjectKind {
			d.Invalid(v, "want an object in { }, not %s", v.Kind())
			return nil, false
		}
		entries, seen := []Entry[T]{}, map[string]bool{}
		for key, member := range v.Members() {
			name := key.Text()
			if seen[name] {
				d.Invalid(key, "%q is repeated: keep one", name)
			} else if value, ok := t.Decode(d, member); ok {
				entries = append(entries, Entry[T]{name, value, key.Pos()})
			}
			seen[name] = true
		}
		return entries, true
	}, func() *Schema { return &Schema{Type: []string{"object"}, AdditionalProperties: t.Schema()} }}
}
