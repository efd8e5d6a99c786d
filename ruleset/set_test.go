package ruleset_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"qflow/ruleset"
	"qflow/xqueue"
)

func TestMatch(t *testing.T) {
	m := message("\uFEFFERROR on disk 3\n", "type", "disk", "n", "2.5", "note", "", "type", "cpu")
	for keys, want := range map[string]bool{
		`"JMSPropertyGroup":[],"XPatternGroup":[]`:                        true,
		`"XJMSPropertyGroup":{},"XPatternGroup":{"Pattern":[]}`:           true,
		`"JMSPropertyGroup":{"type":"is","note":"^$"}`:                    true,
		`"JMSPropertyGroup":{"type":"cpu"}`:                               false,
		`"JMSPropertyGroup":{"Type":".*"}`:                                false,
		`"JMSPropertyGroup":[{"type":"disk","n":"^3"},{"n":["[1,5)"]}]`:   true,
		`"JMSPropertyGroup":{"n":["(2.5,)","(,2]"]}`:                      false,
		`"JMSPropertyGroup":{"type":["[0,)"]}`:                            false,
		`"XJMSPropertyGroup":{"type":"disk","zone":"."}`:                  true,
		`"XJMSPropertyGroup":[{"zone":"."},{"type":"disk"}]`:              false,
		`"PatternGroup":{"Pattern":["^ERROR","\\d$"]}`:                    true,
		`"PatternGroup":{"Pattern":["ERROR","net"]}`:                      false,
		`"JMSPropertyGroup":{"type":"x"},"PatternGroup":{"Pattern":"E"}`:  false,
		`"PatternGroup":{"Pattern":"E"},"XPatternGroup":{"Pattern":"on"}`: false,
	} {
		if r, err := mustLoad(t, named(keys)).Match(m); err != nil || (r != nil) != want {
			t.Errorf("%s: got %v, %v; want a hit: %t", keys, r, err, want)
		}
	}
}

func TestAnUndecidedMatchIsAnError(t *testing.T) {
	for _, key := range []string{"JMSPropertyGroup", "XJMSPropertyGroup"} {
		set := mustLoad(t, named(`"`+key+`":{"n":["(0,)"]}`)+`,{"Name":"rest"}`)
		if r, err := set.Match(message("", "n", "1e999999999")); r != set.Rules[0] || !errors.Is(err, xqueue.ErrTooLarge) {
			t.Errorf("%s: got %v, %v", key, r, err)
		}
	}
}

func TestMayStall(t *testing.T) {
	for keys, want := range map[string]bool{
		`"JMSPropertyGroup":{"a":"^b$","n":["[1,2]"]}`:                                                false,
		`"XPatternGroup":{"Pattern":"(a+)+\\1b"}`:                                                     true,
		`"SelectedOutLink":{"LinkTemplate":"east","LinkSubstitution":"s/(a+)+\\1b//"}`:                true,
		`"SelectedOutLink":{"LinkTemplate":"east","FieldName":"body","Substitution":"s/(a+)+\\1b//"}`: true,
	} {
		if got := mustLoad(t, named(keys)).MayStall(); got != want {
			t.Errorf("%s: got %t", keys, got)
		}
	}
}

// A set of one rule has no index, so sets of one are the reference.
func TestIndexEqualsTryingInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	word := func() string { return pick("", "a", "b", "ab", "é") + pick("", "a", "1", "A") }
	for range 150 {
		names := []string{"p", "q", "r", "s", "t", "u", "v"}[:1+random.IntN(7)]
		groups := func() string {
			var list strings.Builder
			for range 1 + random.IntN(2) {
				list.WriteString("{")
				for _, i := range random.Perm(len(names))[:1+random.IntN(min(2, len(names)))] {
					pattern := pick("^", "^", "^", `\A`, "", "", "", "(?i)^", "(?m)^") + word() + pick("$", "$", "", `\z`, `\n$`, `\d`, "a?", "|b")
					fmt.Fprintf(&list, "%q:%q,", names[i], pattern)
				}
				list.WriteString("},")
			}
			return list.String()
		}
		var sources []string
		var alone []*ruleset.Set
		for i := range 5 + random.IntN(20) {
			excluded := pick("", "", groups())
			source := fmt.Sprintf(`{"Name":"r%d","JMSPropertyGroup":[%s],"XJMSPropertyGroup":[%s]}`, i, groups(), excluded)
			sources, alone = append(sources, source), append(alone, mustLoad(t, source))
		}
		set := mustLoad(t, strings.Join(sources, ","))
		for range 100 {
			var m xqueue.Message
			for range random.IntN(4) {
				m.Properties = append(m.Properties, xqueue.Property{Name: pick(names...), Value: word() + pick("", "", "\n", "\n\n", "\na")})
			}
			var want *ruleset.Rule
			for i := len(alone) - 1; i >= 0; i-- {
				if r, _ := alone[i].Match(m); r != nil {
					want = set.Rules[i]
				}
			}
			if got, err := set.Match(m); got != want || err != nil {
				t.Fatalf("%q among %s: got %v, %v; want %v", m.Properties, sources, got, err, want)
			}
		}
	}
}
