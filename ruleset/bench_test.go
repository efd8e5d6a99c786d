package ruleset_test

import (
	"fmt"
	"strings"
	"testing"

	"qflow/ruleset"
	"qflow/xqueue"
)

// BenchmarkRouting sends a message to the last of many rulesets.
func BenchmarkRouting(b *testing.B) {
	for _, c := range []struct{ name, group, value string }{
		{"exact", `"type":"^disk_%d$"`, "disk_%d"},
		{"prefix", `"type":"^/api/v%d/\\w+"`, "/api/v%d/stock"},
		{"choice", `"type":"^(get|put)_%d$"`, "put_%d"},
		{"unanchored", `"type":"/v%d/"`, "/api/v%d/stock"},
		{"suffix", `"type":"\\.log%d$"`, "app.log%d"},
		{"any-case", `"type":"(?i)^disk_%d$"`, "Disk_%d"},
		{"interval", `"type":["[%d,%[1]d.5]"]`, "%d.25"},
	} {
		for _, count := range []int{32, 500} {
			b.Run(fmt.Sprint(c.name, "/", count), func(b *testing.B) {
				set := mustLoad(b, routes(count, c.group))
				m := message("", "type", fmt.Sprintf(c.value, count-1), "Device", "sda", "Count", "42")
				b.ReportAllocs()
				for b.Loop() {
					if r, _ := set.Match(m); r != set.Rules[count-1] {
						b.Fatal("matched", r)
					}
				}
			})
		}
	}
}

func benchmarkPlan(b *testing.B, name string, r *ruleset.Rule, m xqueue.Message) {
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			plan, err := r.Plan(m)
			for i := 0; i < plan.Len() && err == nil; i++ {
				_, err = plan.Request(i)
			}
			if err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkSplit(b *testing.B) {
	const (
		jsonItem = `{"FOLDER":"/data/vol1","PATH":"dir1/file1.log","MTIME":"1700000001.0","SIZE":37,"OWNER":"user1"}`
		xmlItem  = "<Record><FOLDER>/data/vol1</FOLDER><PATH>dir1/file1.log</PATH><SIZE>37</SIZE></Record>"
		toEast   = `,"SelectedOutLink":"east"`
	)
	for _, count := range []int{100, 1000, 100_000} {
		items := message(`{"items":[` + strings.Repeat(jsonItem+",", count-1) + jsonItem + `],"table":"files"}`)
		benchmarkPlan(b, fmt.Sprint("json/", count), rule(b, `"Split":{"JSONPath":"items"}`+toEast), items)
		benchmarkPlan(b, fmt.Sprint("templated/", count), rule(b, `"Split":{"JSONPath":"items"},"SelectedOutLink":
			{"LinkTemplate":"east","FieldName":"body","Template":"{\"in\":##request.body.table##,\"path\":\"##body.PATH##\"}"}`), items)
		benchmarkPlan(b, fmt.Sprint("xml/", count), rule(b, `"Split":{"XPath":"//Record"}`+toEast), message("<Result>"+strings.Repeat(xmlItem, count)+"</Result>"))
		benchmarkPlan(b, fmt.Sprint("range/", count), rule(b, fmt.Sprintf(`"Split":{"Range":{"From":1,"To":1000000,"Parts":%d}}`, count)+toEast), message(""))
	}
}

func BenchmarkTemplates(b *testing.B) {
	for name, entry := range map[string]string{
		"link":         `"LinkTemplate":"db_##zone##"`,
		"property":     `"LinkTemplate":"east","FieldName":"key","Template":"##zone##/##body.id##"`,
		"json":         `"LinkTemplate":"east","FieldName":"body","Template":"{\"zone\":\"##zone##\",\"note\":\"##body.note##\"}"`,
		"xml":          `"LinkTemplate":"east","FieldName":"body","Template":"<q zone='##zone##'>##body.note##</q>"`,
		"substitution": `"LinkTemplate":"east","FieldName":"body","Substitution":"s/(\\w+) & (\\w+)/$2 & $1/g"`,
	} {
		for _, size := range []int{10, 100} {
			m := message(`{"id":7,"note":"`+strings.Repeat("tea & milk ", size)+`"}`, "zone", "eu")
			benchmarkPlan(b, fmt.Sprint(name, "/", size), rule(b, `"SelectedOutLink":{`+entry+"}"), m)
		}
	}
}
