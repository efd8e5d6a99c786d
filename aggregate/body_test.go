package aggregate_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"qflow/aggregate"
	"qflow/xqueue"
)

// A bodyCase has the bodies of its replies parted by |. It wants a body, or
// after "error: " a part of the error.
type bodyCase struct{ name, keys, replies, want string }

func runBodyCases(t *testing.T, cases []bodyCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			result, err := reduce(mustLoad(t, c.keys), bodies(strings.Split(c.replies, "|")...))
			if cause, fails := strings.CutPrefix(c.want, "error: "); fails {
				if err == nil || !strings.Contains(err.Error(), cause) {
					t.Errorf("got %.200s, %v; want an error with %q", result.Body, err, cause)
				}
			} else if string(result.Body) != c.want || err != nil {
				t.Errorf("got %s, %v\nwant %s", result.Body, err, c.want)
			}
		})
	}
}

func utf16(text string) string {
	encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

func TestJSONMerge(t *testing.T) {
	merge := onBody("merge", `"JSONPath":"R"`)
	runBodyCases(t, []bodyCase{
		{"the first selection's reply is the document", merge, `{"n":0}||{"R":null}|{"n":1,"R":[],"z":1}|{"n":2,"R":[1,[2]]}|{"R":{"a":3}}`, `{"n":1,"R":[1,[2],{"a":3}],"z":1}`},
		{"records keep their bytes", merge, `{"R":[1.10]}|{"R":[{"b":"\u00e9", "a":12345678901234567890}]}`, `{"R":[1.10,{"b":"\u00e9", "a":12345678901234567890}]}`},
		{"marks, line ends and blank bodies", merge, "\uFEFF{\r\n \"R\": [\r\n \"é\"\r\n ]\r\n}|\r\n|\uFEFF|\uFEFF{\"R\":[ ]}|{\"R\":[2]}\n", "{\r\n \"R\": [\"é\",2]\r\n}"},
		{"objects join by name", merge, `{"R":{"a":1}}|{"R":{"\u0061":2,"b":3}}|{"R":{}}`, `{"R":{"a":1,"b":3}}`},
		{"scalars become an array", merge, `{"R":"a"}|{"R":[1,2]}|{"R":false}`, `{"R":["a",1,2,false]}`},
		{"an array cannot join an object", merge, `{"R":{}}|{"R":[1]}`, "error: [1] of a later one cannot join"},
		{"the root", onBody("merge", `"JSONPath":"."`), `null|[1]|[2]`, `[1,2]`},
		{"nothing selected", merge, `|{}|{"R":null,"a":1}|[]`, `{}`},
		{"a wrong path", merge, `{"R":null}|{"Rows":[1]}`, "error: JSONPath R selects nothing"},
		{"AllowEmpty", merge + `,"AllowEmpty":true`, `|{"Rows":[1]}`, `{"Rows":[1]}`},
		{"an index past the end", onBody("merge", `"JSONPath":"R[1]"`), `{"R":[0]}`, `{"R":[0]}`},
		{"a list", onBody("merge", `"JSONPath":"R","DataType":"list"`), `{"R":{"a":1}}|{"R":[2,3]}`, `[{"a":1},2,3]`},
		{"an empty list", onBody("merge", `"JSONPath":"R","DataType":"list"`), `{}`, `[]`},
		{"a target", onBody("merge", `"JSONPath":"R","TargetJSONPath":".all"`), `{"R":[1],"n":1}|{"R":2}`, `{"all":[1,2]}`},
		{"a target of objects", onBody("merge", `"JSONPath":"R","TargetJSONPath":".all"`), `{"R":{"a":1}}|{"R":{"b":2}}`, `{"all":{"a":1,"b":2}}`},
		{"an empty target", onBody("merge", `"JSONPath":"R","TargetJSONPath":".all"`), ``, `{"all":[]}`},
		{"no names", onBody("merge", `"JSONPath":"R","FieldName":"Site"`), `{}`, `{}`},
		{"an absent name", onBody("merge", `"JSONPath":"R","FieldName":"Site"`), `{"R":1}`, "error: FieldName Site is a property of neither"},
		{"a fault after the selection", merge, `{"R":[1],}`, "error: not valid JSON at offset 9"},
		{"Latin-1", merge, "{\"R\":[\"Z\xFCrich\"]}", "error: 0xFC is not UTF-8"},
		{"UTF-16", merge, utf16(`{"R":[1]}`), "error: UTF-16"},
		{"7 MB of brackets", merge, strings.Repeat("[", 7<<20), "error: limit of 1000 levels"},
	})
}

func TestJSONRecords(t *testing.T) {
	union := func(keys string) string { return onBody("union", `"JSONPath":"$"`+keys) }
	sorted := func(keys string) string { return onBody("merge", `"JSONPath":"$","SortBy":"n"`+keys) }
	runBodyCases(t, []bodyCase{
		{"whole records", union(""), `[{"a": 1},{"a":1},"x y"]|[{ "a":1 },{"a":1.0},"xy"]`, `[{"a": 1},"x y",{"a":1.0},"xy"]`},
		{"keys are text", union(`,"KeyTemplate":"##k##"`), `[{"k":1},{"k":"\u0031"},{"k":1.0}]`, `[{"k":1},{"k":1.0}]`},
		{"records without a key stay", union(`,"KeyTemplate":"##a##/##b##"`), `[{"a":1},{"a":1},7,7]|[{"a":1,"b":null}]`, `[{"a":1},{"a":1},7,7,{"a":1,"b":null}]`},
		{"a default", union(`,"KeyTemplate":"##k\u007cno##"`), `[{"k":"no"},{}]`, `[{"k":"no"}]`},
		{"a path, or a member with a dot", union(`,"KeyTemplate":"##h.id##"`), `[{"h":{"id":1}},{"h.id":1},{"h.id":2}]`, `[{"h":{"id":1}},{"h.id":2}]`},
		{"keys on the ruleset", union("") + `,"KeyTemplate":"##k##","KeySubstitution":"s/\\.0$//"`, `[{"k":"1.0"}]|[{"k":1},{"k":"1.00"}]`, `[{"k":"1.0"},{"k":"1.00"}]`},
		{"a key that grows", union(`,"KeyTemplate":"##k##","KeySubstitution":"s/(a)/$1$1/g"`), `[{"k":"ab"},{"k":"aab"},{"k":"ab"}]`, `[{"k":"ab"},{"k":"aab"}]`},
		{"a key that cannot be computed", union(`,"KeyTemplate":"##k##","KeySubstitution":"s//+=1/e"`), `[{"k":"x"}]`, "error: KeySubstitution"},
		{"a lone record joins", union(`,"KeyTemplate":"##k##"`), `[{"k":1}]|{"k":1}|{"k":2}`, `[{"k":1},{"k":2}]`},
		{"by number", sorted(""), `[{},{"n":"10"},{"n":9.0}]|[{"n":-1e1},{"n":9}]`, `[{"n":-1e1},{"n":9.0},{"n":9},{"n":"10"},{}]`},
		{"beyond a float", sorted(""), `[{"n":9007199254740993},{"n":1e500},{"n":9007199254740992},{"n":1e400}]`, `[{"n":9007199254740992},{"n":9007199254740993},{"n":1e400},{"n":1e500}]`},
		{"by bytes", sorted(""), `[{"n":9},{"n":"a"},{"n":10}]`, `[{"n":10},{"n":9},{"n":"a"}]`},
		{"descending is stable too", sorted(`,"Order":"desc"`), `[{},{"n":0},{"n":1},{"n":-0}]`, `[{"n":1},{"n":0},{"n":-0},{}]`},
		{"a number too long", sorted(""), `[{"n":1e999999999},{"n":2}]`, `error: SortBy cannot compare "1e999999999"`},
		{"a hash is no number", sorted(""), `[{"n":"ab"},{"n":"1e999999"}]`, `[{"n":"1e999999"},{"n":"ab"}]`},
		{"sort, dedupe, limit", union(`,"KeyTemplate":"##k##","SortBy":"n","Limit":2`), `[{"k":1,"n":2},{"k":3,"n":4}]|[{"k":1,"n":1},{"k":2,"n":3}]`, `[{"k":1,"n":1},{"k":2,"n":3}]`},
		{"a limit alone", onBody("merge", `"JSONPath":"$","Limit":3`), `[1, 2]|[]|[3,4]`, `[1,2,3]`},
		{"no records", union(""), `[]|[]`, `[]`},
	})
}

func TestXMLMerge(t *testing.T) {
	merge := onBody("merge", `"XPath":"//R"`)
	union := func(keys string) string { return onBody("union", `"XPath":"//R"`+keys) }
	const laughs = `<!DOCTYPE a [<!ENTITY x "ha"><!ENTITY y "&x;&x;&x;">]><a><R>&y;</R></a>`
	runBodyCases(t, []bodyCase{
		{"into the parent of the first", merge, `<none/>||<a><b><R/><T/></b><R>1</R></a>|<c><R><R/></R></c>`, `<a><b><R/><T/><R><R/></R></b><R>1</R></a>`},
		{"roots are wrapped", merge, `<?xml version="1.0"?><R/>|<a><R>1</R></a>`, `<Result><R/><R>1</R></Result>`},
		{"namespaces go along", merge, `<a xmlns="urn:a"><R/></a>|<b xmlns:m="urn:m"><R m:x="1"/></b>`, `<a xmlns="urn:a"><R/><R xmlns="" xmlns:m="urn:m" m:x="1"/></a>`},
		{"encodings", merge, "<?xml version='1.0' encoding='ISO-8859-1'?><a><R>\xFC</R></a>|" + utf16("<a><R>東</R></a>") + "|\uFEFF<a>\r\n<R>é</R></a>|\r\n", "<a><R>ü</R><R>東</R><R>é</R></a>"},
		{"a common name of an encoding", merge, "<?xml version='1.0' encoding='cp1252'?><a><R>\x80</R></a>", "<a><R>€</R></a>"},
		{"nothing selected", merge, "|\uFEFF<a>text</a>|<b/>", `<a>text</a>`},
		{"a wrong path", merge, `<a/>|<a><Row/></a>`, "error: XPath //R selects nothing"},
		{"AllowEmpty", merge + `,"AllowEmpty":true`, `<a><Row/></a>`, `<a><Row/></a>`},
		{"a predicate may select nothing", onBody("merge", `"XPath":"//R[@up]"`), `<a><R/></a>`, `<a><R/></a>`},
		{"whole records", union(""), "<a><R x='1'><v>1</v></R></a>|<a><R x='1'>\n <v>1</v>\n</R><R/></a>", `<a><R x='1'><v>1</v></R><R/></a>`},
		{"duplicates leave the document", union(`,"KeyTemplate":"##@id##/##v##"`), `<a><R id="1"><v>&#65;</v></R> <T/> <R id="1"><v>A</v></R><R/></a>|<a><R/></a>`, `<a><R id="1"><v>&#65;</v></R> <T/><R/><R/></a>`},
		{"a named path", union(`,"KeyTemplate":"##k##"`) + `,"XPathExpression":{"k":"v[2]/@x"}`, `<a><R><v/><v x="1"/></R></a>|<a><R><w/><v/><v x="1"/></R></a>`, `<a><R><v/><v x="1"/></R></a>`},
		{"sorted and cut", onBody("merge", `"XPath":"//R","SortBy":"@n","Order":"desc","Limit":2`), `<a><H/><R n="9"/><R/></a>|<b/>|<b><R n="10"/><R n="1"/></b>`, `<a><H/><R n="10"/><R n="9"/></a>`},
		{"sorted roots", onBody("merge", `"XPath":"/R","SortBy":"@n"`), `<R n="2"/>|<R n="1"/>`, `<Result><R n="1"/><R n="2"/></Result>`},
		{"cut off", merge, `<a><R/>`, "error: it ends before </a>"},
		{"undeclared Latin-1", merge, "<a><R>\xFC</R></a>", "error: 0xFC is not UTF-8"},
		{"entities", merge, laughs, "error: &y;"},
		{"a million deep", merge, strings.Repeat("<R>", 1e6), "error: deeper than the limit of 1000"},
		{"a million deep in a union", union(""), strings.Repeat("<R>", 1e6), "error: deeper than the limit of 1000"},
	})
}

func TestWholeBodies(t *testing.T) {
	runBodyCases(t, []bodyCase{
		{"first", `"BodyAggregation":{"Operation":"First"}`, "\xFF|b", "\xFF"},
		{"last", `"BodyAggregation":{"Operation":"last"}`, "a|", ""},
		{"append", onBody("append", `"Delimiter":"\n"`), "|a||\uFEFFb", "a\nb"},
	})
}

func TestLastTakesTheWinnersBody(t *testing.T) {
	for values, want := range map[string]string{"1|7.0|7|-": "<7.0>", "-|-1|-": "<-1>"} {
		result, err := reduce(mustLoad(t, onField("max", "")+`,"BodyAggregation":{"Operation":"last"}`), withValues(values))
		if string(result.Body) != want || err != nil {
			t.Errorf("%s: got %s, %v", values, result.Body, err)
		}
	}
}

func TestSelectionsUnderNames(t *testing.T) {
	r := mustLoad(t, onBody("merge", `"JSONPath":"$","FieldName":"Site"`))
	fold := r.NewFold()
	add := func(body string, properties ...string) error {
		var part aggregate.Part
		if err := r.Read(&part, xqueue.Message{Properties: xqueue.Props(properties...), Body: []byte(body)}, xqueue.Props("Site", "asked")); err != nil {
			return err
		}
		return fold.Add(&part)
	}
	if err := errors.Join(add("[1]", "Site", `"own"`), add(""), add("2")); err != nil {
		t.Fatal(err)
	}
	if result, _ := fold.Result(xqueue.Message{}); string(result.Body) != `{"\"own\"":[1],"asked":2}` {
		t.Errorf("got %s", result.Body)
	}
	fold = r.NewFold()
	if err := errors.Join(add("1"), add("2")); err == nil || !strings.Contains(err.Error(), `"asked" for two replies`) {
		t.Errorf("got %v", err)
	}
}

func TestCollect(t *testing.T) {
	r := mustLoad(t, onField("count", "")+`,"BodyAggregation":{"Operation":"collect"}`)
	var parts [3]aggregate.Part
	if err := r.Read(&parts[0], bodies("\xFF")[0], nil); err == nil {
		t.Error("a body that is not text was taken")
	}
	if err := r.Read(&parts[0], bodies("a\n")[0], nil); err != nil || !r.Collects() {
		t.Fatal(err)
	}
	parts[0].Describe(aggregate.Entry{Link: "east", Status: aggregate.OK, Body: aggregate.Some("a\n"), Item: aggregate.Some("")})
	parts[1].Describe(aggregate.Entry{Link: "west", Status: aggregate.Failed, ReturnCode: aggregate.Some("4")})
	parts[2].Describe(aggregate.Entry{Link: "north"})
	result, err := foldAll(r, parts[:])
	const want = `[{"Link":"east","Status":"ok","ReturnCode":null,"Body":"a\n","Item":""},` +
		`{"Link":"west","Status":"failed","ReturnCode":"4","Body":null},{"Link":"north","Status":"unanswered","ReturnCode":null,"Body":null}]`
	if string(result.Body) != want || result.Properties.Get("N") != "1" || err != nil {
		t.Errorf("got %v %s, %v", result.Properties, result.Body, err)
	}
}

func TestResultsAreBounded(t *testing.T) {
	text := strings.Repeat("x", xqueue.MaxBody/16)
	for keys, body := range map[string]string{
		onBody("append", `"Delimiter":""`):           text + "x",
		onBody("merge", `"JSONPath":"$"`):            `["` + text + `"]`,
		onBody("merge", `"JSONPath":"$","Limit":16`): `["` + text + `"]`,
		onBody("merge", `"XPath":"//R"`):             "<a><R>" + text + "</R></a>",
	} {
		if _, err := reduce(mustLoad(t, keys), slices.Repeat(bodies(body), 16)); !errors.Is(err, xqueue.ErrTooLarge) {
			t.Errorf("%s: got %v", keys, err)
		}
	}
}
