package xmlpath

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/antchfx/xmlquery"

	"qflow/xqueue"
)

func mustCompile(t testing.TB, xpath string) *Path {
	t.Helper()
	path, err := Compile(xpath)
	if err != nil {
		t.Fatalf("%s: %v", xpath, err)
	}
	return path
}

var refusedPaths = []string{
	"", " ", "//", "/", ".", "//Record/", "//Record]", "//Record foo", "//Record[", "//Record[]", "//Record[@a='x]", "//Record[@a b]",
	"a) | (b", "//a |", "count(//Record)", "1", "'a'", "//a = 1", "//Record/@id", "//@*", "//a/text()", "(//a/@b)[1]", "//a/attribute::b",
	"//a | //b/@c", "//comment()", "//a[nosuch()]", "//a[$v]", "$.Record", "///a",
}

func TestCompileRefuses(t *testing.T) {
	for _, xpath := range refusedPaths {
		if _, err := Compile(xpath); err == nil {
			t.Errorf("%q was accepted", xpath)
		}
	}
}

// ids returns the attribute n of each selected element.
func ids(t *testing.T, xpath, body string) string {
	t.Helper()
	items, err := mustCompile(t, xpath).Split([]byte(body))
	if err != nil {
		t.Fatalf("%s in %s: %v", xpath, body, err)
	}
	var found []string
	for _, item := range items {
		if err := Validate(item); err != nil {
			t.Fatalf("%s in %s gave %s: %v", xpath, body, item, err)
		}
		found = append(found, strings.Split(string(item), "'")[1])
	}
	return strings.Join(found, " ")
}

func TestSelection(t *testing.T) {
	const body = `<r n='0' xmlns:p="u"><?pi?><g n='1'><a n='2'/><a n='3' k="x">A&amp;<![CDATA[B]]></a><a n='4' k="y"/></g>
		<g n='5'><p:a n='6'/><a n='7' k="x"><a n='8'>5</a></a><!--c--></g></r>`
	for xpath, want := range map[string]string{
		"//a":                              "2 3 4 7",
		" r/g ":                            "1 5",
		".//p:a":                           "6",
		"/r/*":                             "1 5",
		"/a":                               "",
		"//a//a":                           "8",
		"//a[1]":                           "2 7",
		"//a[last()]":                      "4 7",
		"//a[last() - 1]":                  "3",
		"//a[@k][position() = 1]":          "3 7",
		"//a[@k][last()]":                  "4 7",
		"//a[not(position() < last())]":    "4 7",
		"//g[a[position() = 3]]":           "1",
		"//a[@k = 'last()']":               "",
		"(//a)[4]":                         "7",
		"(//a)[last()]":                    "8",
		"(//g)[2]/a":                       "7",
		"//a[. = 'A&B']":                   "3",
		"//a[text() = 'A&B']":              "3",
		"//a[. > 4]":                       "7",
		"//*[local-name() = 'a'][not(@k)]": "2 6 8",
		"//*[namespace-uri() = 'u']":       "6",
		"//*[count(@*) = 2]":               "3 4 7",
		"//g[comment() = 'c']":             "5",
		"//a[@k='y'] | //a[@k='x']":        "3 4 7",
		"//a/..":                           "1 5",
		"//a/@k/..":                        "3 4 7",
		"/r/node()":                        "1 5",
		"//a/following-sibling::a":         "3 4",
		"//a[/r/@n = 0][../@n = 5]":        "7",
	} {
		if got := ids(t, xpath, body); got != want {
			t.Errorf("%s selects %q, want %q", xpath, got, want)
		}
	}
}

func pick(r *rand.Rand, choices ...string) string { return choices[r.IntN(len(choices))] }

// randomDocument numbers its elements in the attribute n, the only one in single quotes.
func randomDocument(r *rand.Rand) string {
	var out strings.Builder
	count := 0
	var write func(depth int)
	write = func(depth int) {
		name := pick(r, "a", "a", "b", "ab", "p:a", "é", "long_name_1", "long_name_2")
		count++
		fmt.Fprintf(&out, "<%s n='%d'%s", name, count, pick(r, "", "", ` k="1"`, ` k = "&#50;"`, ` k="x" p:k="/>"`))
		if depth == 0 {
			out.WriteString(pick(r, ` xmlns:p="one"`, ` xmlns:p="two"`))
		} else {
			out.WriteString(pick(r, "", "", "", ` xmlns:p="one"`, ` xmlns:p="three"`))
		}
		out.WriteString(pick(r, "", "", "", "", ` xmlns="four"`, ` xmlns="five"`, ` xmlns=""`))
		if depth == 4 || r.IntN(5) == 0 {
			out.WriteString("/>")
			return
		}
		out.WriteString(">")
		for range r.IntN(4) {
			if out.WriteString(pick(r, "", "", "1", "2", "x", "&lt;a>", "<!--<a>-->")); r.IntN(4) > 0 {
				write(depth + 1)
			}
		}
		out.WriteString("</" + name + pick(r, "", "", " ") + ">")
	}
	write(0)
	return out.String()
}

func randomPath(r *rand.Rand, predicates ...string) string {
	path := pick(r, "/", "//", "//", "//", "", ".//")
	for i := range 1 + r.IntN(3) {
		if i > 0 {
			path += pick(r, "/", "//")
		}
		path += pick(r, "a", "a", "b", "*", "*", "p:a", "long_name_1") + pick(r, predicates...)
	}
	return path
}

func idsByLibrary(t *testing.T, xpath, body string) string {
	document, err := xmlquery.Parse(strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	matches := xmlquery.Find(document, xpath)
	var found []string
	var visit func(*xmlquery.Node)
	visit = func(n *xmlquery.Node) {
		if n.Type == xmlquery.ElementNode && slices.Contains(matches, n) {
			found = append(found, n.SelectAttr("n"))
			return
		}
		for child := n.FirstChild; child != nil; child = child.NextSibling {
			visit(child)
		}
	}
	visit(document)
	return strings.Join(found, " ")
}

func TestSelectionEqualsLibrary(t *testing.T) {
	for name, predicates := range map[string][]string{
		"plain": {""},
		"predicates": {
			"", "", "", "", "[@k]", "[@k='2']", `[@k != "1"]`, "[a]", "[a='1']", "[b/@k = 'x']", "[@k > 1]", "[a <= 1]", "[@k = 1]", "[*]",
			"[not(@k)]", "[contains(., 'x')]", "[1]", "[last()]", "[position() > 1]",
		},
		"axes": {"", "/..", "/self::a", "/following-sibling::*", "/preceding-sibling::a"},
	} {
		t.Run(name, func(t *testing.T) {
			r := rand.New(rand.NewPCG(1, 2))
			const runs = 3000
			selecting := 0
			for range runs {
				xpath, body := randomPath(r, predicates...), randomDocument(r)
				if plain := mustCompile(t, xpath).plain != nil; name == "plain" && !plain {
					t.Fatalf("%s is not followed by the scanner", xpath)
				}
				got, want := ids(t, xpath, body), idsByLibrary(t, xpath, body)
				if got != want {
					t.Fatalf("%s in %s: got %q, want %q", xpath, body, got, want)
				}
				if got != "" {
					selecting++
				}
			}
			if selecting < runs/10 {
				t.Errorf("only %d paths selected anything", selecting)
			}
		})
	}
}

func TestLargeDocument(t *testing.T) {
	body := []byte("<r>" + strings.Repeat("<a/><b/>", 20_000) + "</r>")
	for xpath, want := range map[string]int{"//a[last()]": 1, "//a[position() mod 2 = 0]": 10_000, "//a | //b": 40_000} {
		if items, err := mustCompile(t, xpath).Split(body); err != nil || len(items) != want {
			t.Errorf("%s: %d items, %v", xpath, len(items), err)
		}
	}
	if _, err := mustCompile(t, "//a[string(/r) = 'x']").Split(body); !errors.Is(err, xqueue.ErrTooLarge) {
		t.Errorf("quadratic work: %v", err)
	}
}

func TestFaultInEvaluation(t *testing.T) {
	_, err := mustCompile(t, "//b[sum('a') > 1]").Split([]byte("<b/>"))
	if err == nil || !strings.Contains(err.Error(), "//b[sum('a') > 1] cannot be evaluated") {
		t.Errorf("got %v", err)
	}
}

func TestPathIsSafeToShare(t *testing.T) {
	path := mustCompile(t, "//a[string-join(b, '') = '12'] | //c/..")
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 200 {
				if items, err := path.Split([]byte("<r><a><b>1</b><b>2</b></a><a/><a><c/></a></r>")); err != nil || len(items) != 2 {
					t.Errorf("got %q, %v", items, err)
				}
			}
		})
	}
	group.Wait()
}

func FuzzCompile(f *testing.F) {
	for _, xpath := range append([]string{"//a", "(//a)[last()]/b", "//a[@k='1'] | /r/*[position() < 2]", "//b/ancestor::*"}, refusedPaths...) {
		f.Add(xpath)
	}
	f.Fuzz(func(t *testing.T, xpath string) {
		body := []byte(`<r xmlns:p="u"><a k="1">x<b/></a><!--c--><p:a/></r>`)
		if path, err := Compile(xpath); err == nil {
			items, _ := path.Split(body)
			for _, item := range items {
				if err := Validate(item); err != nil {
					t.Fatalf("%s: %v", item, err)
				}
			}
		}
		if field, err := compileField(xpath); err == nil {
			if _, err := readFields(t, "//a", string(body), field); err != nil && !strings.Contains(err.Error(), "cannot be evaluated") {
				t.Fatal(err)
			}
		}
	})
}
