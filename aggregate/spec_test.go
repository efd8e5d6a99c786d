package aggregate_test

import (
	"errors"
	"strings"
	"testing"

	"qflow/aggregate"
)

func TestRefusals(t *testing.T) {
	const sumOfN = `{"FieldName":"N","Operation":"sum"}`
	for keys, want := range map[string]string{
		onField("summ", ""):                                                                   `did you mean "sum"?`,
		onField("sum", `,"DefaultValue":"none"`):                                              "cannot be added",
		onField("sum", `,"Condition":"[1,2]"`):                                                "Condition is only for count",
		onField("max", `,"TimePattern":"yyyy"`):                                               "TimePattern is only for",
		onField("max", `,"Of":"a","MaxOf":"b"`):                                               "MaxOf cannot stand beside Of",
		onField("sum", `,"Of":"body.a[*]"`):                                                   "not supported",
		onField("avg", `,"AveragedOver":"N"`):                                                 "not the FieldName of an earlier entry",
		`"Aggregation":[` + sumOfN + "," + sumOfN + "]":                                       "an earlier entry sets",
		`"Aggregation":[` + sumOfN + `,{"FieldName":"S","Operation":"std","VarianceOf":"N"}]`: "is not avg",

		onBody("merge", `"Limit":1`):                                    "needs a JSONPath or an XPath",
		onBody("merge", byJSON+","+byXML):                               "XPath cannot stand beside JSONPath",
		onBody("append", byJSON):                                        "JSONPath is only for merge and union",
		onBody("merge", byJSON+`,"KeyTemplate":"##a##"`):                "KeyTemplate is only for union",
		onBody("merge", byJSON+`,"Order":"desc"`):                       "needs a SortBy",
		onBody("merge", byJSON+`,"SortBy":"a[*]"`):                      "not supported",
		onBody("merge", byJSON+`,"TargetJSONPath":"a.b"`):               "not a single name",
		onBody("union", byJSON+`,"FieldName":"Site"`):                   "keeps each reply's records apart",
		onBody("union", byJSON+`,"KeyTemplate":"id"`):                   "write a field as ##id##",
		onBody("union", byJSON+fileKey) + `,"KeyTemplate":"##a##"`:      "both here and in BodyAggregation",
		onBody("union", byJSON+`,"XPathExpression":{"k":"@id"}`):        "only for XPath",
		onBody("merge", `"XPath":"//Record["`):                          "not an XPath",
		onBody("merge", `"XPath":"//Record/@id"`):                       "must select elements",
		onBody("merge", byXML+`,"DataType":"list"`):                     "only for JSONPath",
		onBody("merge", byXML+`,"SortBy":"a[1]"`):                       "not a field of an XML record",
		onBody("union", byXML+`,"XPathExpression":{"k":"a["}`):          "not an XPath",
		onBody("merge", byXML) + "," + onField("sum", `,"Of":"body.n"`): "reads them as JSON",
	} {
		if _, d := load(keys, nil); d.Err() == nil || !strings.Contains(d.Err().Error(), want) {
			t.Errorf("%s:\n got %v\nwant %q", keys, d.Err(), want)
		}
	}
}

func TestWhatAReducerTellsOfItself(t *testing.T) {
	for _, c := range []struct {
		keys, format string
		needsAll     bool
	}{
		{onField("max", ""), "", false},
		{onField("sum", `,"Of":"body.n"`), "json", true},
		{onBody("union", byXML), "xml", true},
	} {
		if r := mustLoad(t, c.keys); r.Format() != c.format || r.NeedsAll() != c.needsAll {
			t.Errorf("%s: got %q, %v", c.keys, r.Format(), r.NeedsAll())
		}
	}
	if r, d := load(`"KeyTemplate":"##a##"`, nil); r != nil || len(d.Notes()) != 1 {
		t.Errorf("got %v, with the notes %q", r, d.Notes())
	}
}

func TestCustomOperationsFailTheMessage(t *testing.T) {
	custom := map[string]aggregate.Func{
		"refuse": func([][]byte) ([]byte, error) { return nil, errors.New("no") },
		"crash":  func(values [][]byte) ([]byte, error) { return values[9], nil },
	}
	for keys, want := range map[string]string{
		onField("Refuse", ""):                     "N: operation refuse: no",
		`"BodyAggregation":{"Operation":"crash"}`: "operation crash: panic: ",
	} {
		r, _ := load(keys, custom)
		if _, err := reduce(r, withValues("1")); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: got %v", keys, err)
		}
	}
}
