package xmlpath

import (
	"slices"
	"testing"
)

const absent = "(absent)"

func readFields(t *testing.T, xpath, body string, field *Field) (values []string, err error) {
	_, err = mustCompile(t, xpath).Select([]byte(body), func(r Record) error {
		value, found, err := r.Field(field)
		if !found {
			value = absent
		}
		values = append(values, value)
		return err
	})
	return values, err
}

func TestFields(t *testing.T) {
	const body = `<Result site="x" xmlns:m="u">
		<Record id="a&amp;	b" m:id="7"><Owner/><Owner k="1"><Id>1<!---->&#50;</Id></Owner><Id><![CDATA[<3>]]></Id><Id>4</Id></Record>
		<Record><Id/><m:N>2</m:N></Record></Result>`
	for source, want := range map[string][]string{
		"Id":                   {"<3>", ""},
		"./Id":                 {"<3>", ""},
		"@id":                  {"a& b", absent},
		"@m:id":                {"7", absent},
		"m:N":                  {absent, "2"},
		"Owner/Id":             {"12", absent},
		"Owner/@k":             {"1", absent},
		"Id[2]/text()":         {"4", absent},
		"Id | Owner/Id":        {"12", ""},
		".":                    {"12<3>4", "2"},
		"//Id":                 {"12", ""},
		".//@k":                {"1", absent},
		"/Record/m:N":          {absent, "2"},
		"../@site":             {"x", "x"},
		"m:N * 1.5":            {absent, "3"},
		"concat(Id, '-', m:N)": {"<3>-", "-2"},
		"boolean(@id)":         {"true", "false"},
	} {
		field, err := compileField(source)
		if err != nil {
			t.Fatalf("%s: %v", source, err)
		}
		if got, err := readFields(t, "//Record", body, field); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v; want %q", source, got, err, want)
		}
	}
}

func TestPlainFieldRefuses(t *testing.T) {
	for _, source := range []string{"", "@", "1", "a b", "a@b", "/a", "a/", "a[1]", "@a/b", "$.a"} {
		if _, err := PlainField(source); err == nil {
			t.Errorf("%q was accepted", source)
		}
	}
}

func TestKeys(t *testing.T) {
	// The bodies of a group have one key, and no two groups share one.
	groups := [][]string{
		{`<R a="1"><b>x</b><c/></R>`, "<R  a = '1' >\n <b>x</b>\n <c></c>\n</R >", `<o xmlns:p="u"><R a="1"><b>x</b><c/></R></o>`},
		{`<R a="1"><b>x<c/></b></R>`},
		{`<R a="1"><b>x </b><c/></R>`},
		{`<R a="1"><b>x</b><c> </c></R>`},
		{`<R a="1 "><b>x</b><c/></R>`},
		{`<R xmlns="u"/>`, `<o xmlns="u"><R/></o>`},
		{`<o xmlns="v"><R/></o>`},
		{`<R/>`, `<o xmlns="v"><R xmlns=""/></o>`},
		{`<o xmlns:p="u"><R p:a=""/></o>`},
		{`<o xmlns:p="v"><R p:a=""/></o>`},
	}
	groupOf := map[string]int{}
	for i, group := range groups {
		for _, body := range group {
			_, err := mustCompile(t, "//R").Select([]byte(body), func(r Record) error {
				groupOf[string(r.AppendKey(nil))] = i
				return nil
			})
			if err != nil || len(groupOf) != i+1 {
				t.Fatalf("%s: %d keys in %d groups, %v", body, len(groupOf), i+1, err)
			}
		}
	}
}
