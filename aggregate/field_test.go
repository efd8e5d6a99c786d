package aggregate_test

import (
	"slices"
	"strings"
	"testing"

	"qflow/aggregate"
	"qflow/xqueue"
)

// withValues makes a reply for each value of the property N; "-" is none.
func withValues(values string) (replies []xqueue.Message) {
	for value := range strings.SplitSeq(values, "|") {
		reply := xqueue.Message{Body: []byte("<" + value + ">")}
		if value != "-" {
			reply.Properties = xqueue.Props("N", value)
		}
		replies = append(replies, reply)
	}
	return replies
}

// onField makes an Aggregation that sets N, of its operation and its other keys.
func onField(operation, keys string) string {
	return `"Aggregation":{"FieldName":"N","Operation":"` + operation + `"` + keys + "}"
}

const (
	unset  = "(not set)"
	orNine = `,"DefaultValue":9`
)

func TestOperations(t *testing.T) {
	for _, c := range []struct{ operation, keys, values, want string }{
		{"sum", "", "0.1|0.2|-", "0.3"},
		{"DSUM", "", "2.50| 3.5\r\n", "6"},
		{"sum", "", "9223372036854775807|1|1e20", "109223372036854775808"},
		{"sum", orNine, "1|-|-", "19"},
		{"sum", "", "-", "0"},
		{"min", "", "10|-|9.0|9", "9.0"},
		{"dmax", "", "-1|1e1|10", "1e1"},
		{"max", "", "9007199254740992|9007199254740993", "9007199254740993"},
		{"max", orNine, "1|-", "1"},
		{"max", orNine, "-|-", "9"},
		{"min", "", "-", unset},
		{"earliest", "", "2024-05-01T09:00:00Z|2024-05-01T10:00:00+02:00", "2024-05-01T10:00:00+02:00"},
		{"tmax", "", "9999-01-01T00:00:00.000000002Z|9999-01-01T00:00:00.000000001Z", "9999-01-01T00:00:00.000000002Z"},
		{"latest", `,"TimePattern":"d.M.yyyy"`, "9.1.2020|-|1.2.2020", "1.2.2020"},
		{"first", "", "-|a|b", "a"},
		{"first", orNine, "|b", ""},
		{"last", "", "a|b|-", "b"},
		{"append", `,"Delimiter":", "`, "a|-||é", "a, , é"},
		{"append", orNine, "a|-", "a9"},
		{"append", "", "-", unset},
		{"count", "", "a|-", "2"},
		{"count", `,"Condition":"[1,5)"`, "1|2.5|5|-", "2"},
		{"uniqc", "", "1|1.0|1|-", "2"},
		{"unique_count", orNine, "-", "0"},
		{"avg", "", "1|-|1|0", "0.6666666666666667"},
		{"average", orNine, "-", "9"},
		{"std", "", "2|4|4|4|5|5|7|9|-", "2"},
		{"standard_deviation", "", "1000000000000001|1000000000000002", "0.5"},
		{"std", "", "3", "0"},
		{"std", "", "-", unset},
	} {
		result, err := reduce(mustLoad(t, onField(c.operation, c.keys)), withValues(c.values))
		got, isSet := result.Properties.Lookup("N")
		if !isSet {
			got = unset
		}
		if got != c.want || err != nil {
			t.Errorf("%s%s of %q: got %q, %v; want %q", c.operation, c.keys, c.values, got, err, c.want)
		}
	}
}

func TestFieldsOfOtherFields(t *testing.T) {
	r := mustLoad(t, `"Aggregation":[
		{"FieldName":"Rows","Operation":"sum","Of":"body.rows"},
		{"FieldName":"PerRow","Operation":"avg","Of":"body.cost[0]","AveragedOver":"Rows"},
		{"FieldName":"Spread","Operation":"std","VarianceOf":"PerRow"},
		{"FieldName":"None","Operation":"sum"},
		{"FieldName":"PerNone","Operation":"avg","Of":"body.rows","AveragedOver":"None","DefaultValue":"n/a"}]`)
	result, err := reduce(r, bodies("\uFEFF{\r\n\"rows\": 3, \"cost\": [10]}", `{"rows":"1","cost":[20]}`, `{"rows":null}`, ""))
	if want := xqueue.Props("Rows", "4", "PerRow", "7.5", "Spread", "5", "None", "0", "PerNone", "n/a"); err != nil || !slices.Equal(result.Properties, want) {
		t.Errorf("got %v, %v", result.Properties, err)
	}
}

func TestUnreadableValuesFailTheirReply(t *testing.T) {
	for _, c := range []struct{ operation, keys, value, want string }{
		{"sum", "", "12x", `N is "12x": not a number`},
		{"sum", "", "", "not a number"},
		{"max", "", "NaN", "not a number"},
		{"avg", "", "1e999999999", "at most 1000 digits"},
		{"count", `,"Condition":"(0,)"`, "many", "not a number"},
		{"latest", "", "yesterday", "RFC 3339"},
		{"latest", `,"TimePattern":"yyyy-MM-dd"`, "2021-02-29", "no such day"},
		{"first", `,"Of":"body.a"`, "html", "not valid JSON"},
	} {
		var part aggregate.Part
		err := mustLoad(t, onField(c.operation, c.keys)).Read(&part, withValues(c.value)[0], nil)
		if err == nil || !strings.Contains(err.Error(), c.want) || part.Size() != 0 {
			t.Errorf("%s of %q: got %v, want %q", c.operation, c.value, err, c.want)
		}
	}
}

func TestResultKeepsWhatIsNotSet(t *testing.T) {
	fold := mustLoad(t, `"Aggregation":[{"FieldName":"Top","Operation":"max"},{"FieldName":"N","Operation":"count"},{"FieldName":"RC","Operation":"count"}]`).NewFold()
	original := xqueue.Message{Properties: xqueue.Props("Top", "old", "N", "old"), Body: []byte("own")}
	result, err := fold.Result(original, xqueue.Property{Name: "RC", Value: "last"})
	if err != nil || !slices.Equal(result.Properties, xqueue.Props("Top", "old", "N", "0", "RC", "last")) || string(result.Body) != "own" {
		t.Errorf("got %v %s, %v", result.Properties, result.Body, err)
	}
}
