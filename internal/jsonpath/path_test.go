package jsonpath

import "testing"

func TestFind(t *testing.T) {
	const doc = bom + ` {"a": {"b": [1, "two", {"c": null}], "x.y": -1.50e3}, "\u00e9": true, "a": 2, "it's": []} `
	for path, want := range map[string]string{
		"a.b[0]": "1", ".a.b[1]": `"two"`, "$.a.b[-1].c": "null", "a['x.y']": "-1.50e3", "é": "true",
		`$['it\'s']`: "[]", "a.b[3]": "", "a.b[-4]": "", "a[0]": "", "a.b.c": "", "b": "", "$": doc[4 : len(doc)-1],
	} {
		p, err := Parse(path)
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		if got, found, err := p.Find(doc); got != want || found != (want != "") || err != nil {
			t.Errorf("Find(%s) = %q, %v, %v; want %q", path, got, found, err, want)
		}
		if got, _ := p.Get(doc); got != want {
			t.Errorf("Get(%s) = %q; want %q", path, got, want)
		}
	}
}
