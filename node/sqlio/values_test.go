package sqlio

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"qflow/internal/dbtest"
	"qflow/internal/sqltext"
)

func TestValuesComeThroughWhole(t *testing.T) {
	// Each is a column's type, a literal for it, and its JSON.
	common := [][3]string{
		{"bigint", "9223372036854775807", "9223372036854775807"},
		{"bigint", "-9223372036854775808", "-9223372036854775808"},
		{"bigint", "NULL", "null"},
		{"double precision", "0.1", "0.1"},
		{"double precision", "1.7976931348623157e308", "1.7976931348623157e+308"},
		{"text", "''", `""`},
		{"text", `'it''s "<b>&amp;</b>" é 😀'`, `"it's \"<b>&amp;</b>\" é 😀"`},
		{"text", "'007'", `"007"`},
		{"date", "'2024-02-29'", `"2024-02-29"`},
	}
	const decimal = "12345678901234567890123.4567890120"
	own := map[sqltext.Dialect][][3]string{
		sqltext.PostgreSQL: {
			{"numeric(40,10)", decimal, decimal},
			{"numeric", "'NaN'", `"NaN"`},
			{"real", "'-Infinity'", `"-Infinity"`},
			{"boolean", "true", "true"},
			{"timestamptz", "'2024-03-10 23:30:00.25-05'", `"2024-03-11T04:30:00.25+00:00"`},
			{"timestamptz", "'1800-01-01 00:00:00+00'", `"1800-01-01T00:00:00+00:00"`},
			{"timestamptz", "'0044-03-15 12:00+00 BC'", `"0044-03-15T12:00:00+00:00 BC"`},
			{"timestamptz", "'infinity'", `"infinity"`},
			{"timestamp", "'0044-03-15 12:00 BC'", `"0044-03-15 12:00:00 BC"`},
			{"timestamp", "'2024-03-10 23:30:00'", `"2024-03-10T23:30:00"`},
			{"bytea", `'\x00ff10'`, `"AP8Q"`},
			{"bytea", `''`, `""`},
			{"json", `'{"n": 12345678901234567890, "a": [1.10]}'`, `{"n":12345678901234567890,"a":[1.10]}`},
			{"jsonb", `'"a b"'`, `"a b"`},
			{"uuid", "'00000000-0000-0000-0000-0000000000ff'", `"00000000-0000-0000-0000-0000000000ff"`},
			{"int[]", "'{1,2}'", `"{1,2}"`},
		},
		sqltext.MySQL: {
			{"decimal(40,10)", decimal, decimal},
			{"decimal(6,2) zerofill", "0.5", "0.50"},
			{"bigint unsigned", "18446744073709551615", "18446744073709551615"},
			{"float", "0.1", "0.1"},
			{"boolean", "2", "2"},
			{"bit(12)", "b'100000000001'", "2049"},
			{"timestamp(6) NULL", "'2024-03-11 10:00:00.25'", `"2024-03-11T04:30:00.25+00:00"`}, // the server is at +05:30
			{"datetime(3)", "'2024-03-10 23:30:00'", `"2024-03-10T23:30:00"`},
			{"time", "'-100:00:01'", `"-100:00:01"`},
			{"blob", "x'00ff10'", `"AP8Q"`},
			{"varchar(9) collate utf8mb4_bin", "'é'", `"é"`},
			{"json", `'{"n": 12345678901234567890}'`, `"{\"n\": 12345678901234567890}"`}, // MariaDB's JSON is text
		},
		sqltext.SQLite: {
			{"text", "'" + decimal + "'", `"` + decimal + `"`},
			{"real", "9e999", "9e999"},
			{"datetime", "'2024-03-10 23:30:00.250-05:00'", `"2024-03-10 23:30:00.250-05:00"`},
			{"blob", "x'00ff10'", `"AP8Q"`},
			{"blob", "x''", `""`},
			{"text", "'a' || char(0) || 'b'", `"a\u0000b"`},
			{"json", `'{"n": 12345678901234567890}'`, `{"n":12345678901234567890}`},
			{"json", `'{broken'`, `"{broken"`},
		},
	}
	dbtest.Each(t, func(t *testing.T, db *dbtest.Database) {
		l := connect(t, db, keys{"Template": "SELECT * FROM t"}) // which also has to outlive its table
		for _, c := range append(own[db.Dialect], common...) {
			db.Run(t, "DROP TABLE IF EXISTS t", "CREATE TABLE t (v "+c[0]+")", "INSERT INTO t VALUES ("+c[1]+")")
			equal(t, l.ask(""), `{"Record":[{"v":`+c[2]+`}]}`)
		}
	})
}

func TestResultTypes(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.Database) {
		query := `SELECT 1 AS id, 2 AS id, 3 AS id_2, '<a href="x">&' AS "1 a:b", NULL AS "none", '' AS "_x0020_", ` +
			db.Pick(`'\x00ff'::bytea`, "x'00ff'", "x'00ff'") + ` AS bin, '##text##' AS "say ""é"""`
		for resultType, want := range map[string]string{
			"8": `{"Record":[{"id":1,"id_3":2,"id_2":3,"1 a:b":"<a href=\"x\">&","none":null,"_x0020_":"","bin":"AP8=","say \"é\"":"\t\\\u0001"}]}`,
			"XML": `<Result><Record><id>1</id><id_3>2</id_3><id_2>3</id_2><_x0031__x0020_a_x003A_b>&lt;a href=&quot;x&quot;&gt;&amp;</_x0031__x0020_a_x003A_b>` +
				`<_x005F_x0020_></_x005F_x0020_><bin encoding="base64">AP8=</bin>` +
				`<say_x0020__x0022_é_x0022_ encoding="base64">CVwB</say_x0020__x0022_é_x0022_></Record></Result>`,
			"text": "1\t2\t3\t<a href=\"x\">&\t\\N\t\tAP8=\t\\t\\\\\x01\n",
		} {
			equal(t, connect(t, db, keys{"Template": query, "ResultType": resultType}).ask("", "text", "\t\\\x01"), want)
		}
		for resultType, want := range map[string]string{"json": `{"Record":[]}`, "4": "<Result></Result>", "1": ""} {
			r := connect(t, db, keys{"Template": "SELECT n FROM " + db.Series(3) + " WHERE n < 0", "ResultType": resultType, "ResultField": "Found"}).send("")
			equal(t, string(r.Body), want)
			equal(t, r.Properties.Get("Found"), "0")
		}
		r := connect(t, db, keys{"Template": "SELECT n FROM " + db.Series(3)}).send("")
		equal(t, string(r.Body), `{"Record":[{"n":1},{"n":2},{"n":3}]}`)
		equal(t, r.Properties.Get("SQLResult"), "3")
	})
}

func TestJSONColumns(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.Database) {
		db.Run(t, "CREATE TABLE t (doc json, plain text, broken text)", `INSERT INTO t VALUES ('{"n": 12345678901234567890}', '[1]', '{')`)
		l := connect(t, db, keys{"Template": "SELECT * FROM t", "JSONColumns": []string{"DOC", "broken"}})
		equal(t, l.ask(""), `{"Record":[{"doc":{"n":12345678901234567890},"plain":"[1]","broken":"{"}]}`)
	})
}

func TestBytesAreStoredAsTheyAre(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.Database) {
		db.Run(t, "CREATE TABLE t (v "+db.Pick("bytea", "blob", "blob")+")")
		store := connect(t, db, keys{"Operation": "update", "Template": "INSERT INTO t VALUES ('##body##')"})
		for _, body := range []string{"\x00\xff\x10", `\x41`, `a\\b\`} {
			store.ask(body)
			var stored []byte
			equal(t, db.QueryRow("SELECT v FROM t").Scan(&stored), nil)
			equal(t, string(stored), body)
			connect(t, db, keys{"Template": "SELECT v FROM t"}).ask("")
			db.Run(t, "DELETE FROM t")
		}
	})
}

func TestMariaDBDropsNoZone(t *testing.T) {
	db := dbtest.MariaDB(t)
	db.Run(t, "CREATE TABLE t (at timestamp(3) NULL, note text)")
	const early, advice = "2024-03-11T06:30:00.25+05:00", "write TIMESTAMP '##field##'"
	update := func(statement string) *link {
		return connect(t, db, keys{"Operation": "update", "Template": statement})
	}
	contains(t, update("INSERT INTO t VALUES ('##v##', '')").refused("", "v", early), advice)
	update("INSERT INTO t VALUES (TIMESTAMP '##v##', '##v##')").ask("", "v", early)
	contains(t, update("DELETE FROM t WHERE at < '##v##'").refused("", "v", early), advice)

	typed := connect(t, db, keys{"Template": "SELECT TIMESTAMP '##v##', time '##time|10:00:00.5##'", "ResultType": "text"})
	equal(t, typed.ask("", "v", "2050-03-11 06:30:00.25"), "2050-03-11T06:30:00.25\t10:00:00.500000\n")
	contains(t, typed.refused("", "v", "2024-03-11 06:30:00+05"), advice)

	plain := connect(t, db, keys{"Template": "SELECT * FROM t WHERE at = '##v##'"})
	contains(t, plain.refused("", "v", early), advice)
	equal(t, plain.ask("", "v", "2024-03-11T01:30:00.25Z"), `{"Record":[{"at":"2024-03-11T01:30:00.25+00:00","note":"`+early+`"}]}`)
	for _, uri := range []string{db.URI, db.URI + "?time_zone=%27-03:00%27"} {
		l := connect(t, db, keys{"URI": uri, "Template": "SELECT count(*) FROM t WHERE at = TIMESTAMP '##v##' AND note = '##v##'", "ResultType": "text"})
		equal(t, l.ask("", "v", early), "1\n")
	}
}

func TestTextThatIsNotUTF8(t *testing.T) {
	l := connect(t, dbtest.SQLite(t), keys{"Template": "SELECT CAST(x'ff' AS text) AS name"})
	contains(t, l.refused(""), `row 1, column "name": the text is not UTF-8`)
}

func TestTemplateValuesAreOnlyValues(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.Database) {
		db.Run(t, "CREATE TABLE t (id bigint, name varchar(40), day date, price decimal(30,2))")
		insert := connect(t, db, keys{"Operation": "update", "Template": "INSERT INTO t (id, name) VALUES (##id##, '##name##');"})
		for id, name := range map[string]string{
			"1": "ann", "2": "x' or '1'='1", "3": "100%", "4": `a\b`, "5": "a_n", "6": "o'##id##", "9007199254740993": "big",
		} {
			insert.ask("", "id", id, "name", name)
		}
		db.Run(t, "UPDATE t SET day = '2024-02-29', price = 0.1 WHERE id = 1")
		for _, c := range []struct{ where, value, want string }{
			{"name = '##v##'", "x' or '1'='1", "2"},
			{"name = '##v##'", `\' or 1=1 -- `, ""},
			{"name = ##v##", "x' or '1'='1", "2"},
			{"name = ##v##", "name", ""},
			{"name = 'o''##v##'", "##id##", "6"},
			{"name = '##v####v##'", "", ""},
			{"name = 'a##v####none|n##'", "n", "1"},
			{"name LIKE '%##v##%'", "' or '", "2"},
			{"name LIKE '%##v##%'", "%", "3"},
			{"name LIKE '%##v##%'", `\`, "4"},
			{"name LIKE '##v##%'", "a_", "5"},
			{"name LIKE '%##v##!%' ESCAPE '!'", "100", "3"},
			{"name LIKE '%##v##%' ESCAPE '!'", "_", "5"},
			{"lower(name) LIKE lower('%##v##%')", "A_", "5"},
			{"upper(name) LIKE upper('%##v##%') ESCAPE '!'", "%", "3"},
			{"name LIKE '##v##'", "a_n", "1 5"},
			{"name LIKE lower(##v##)", "a_n", "1 5"},
			{"name LIKE concat('%', '##v##', '%')", "_", "5"},
			{"name LIKE lower(concat('a', ##v##, '%')) ESCAPE '!' AND id > 0", "_", "5"},
			{db.Pick("name LIKE '%' || '##v##' || '%'", "name LIKE ('%##v##%')", "name LIKE '%' || '##v##' || '%'"), "%", "3"},
			{db.Pick(`name LIKE 'a\\' || ##v##`, `name LIKE concat('a\\\\', ##v##)`, `name LIKE 'a\' || ##v##`), "b", "4"},
			{"name LIKE (SELECT name FROM t WHERE name = concat('a', '##v##'))", "_n", "1 5"},
			{"id = ##v##", "9007199254740993", "9007199254740993"},
			{"id = ##v##", "9007199254740992", ""},
			{"id < ##v##", "2.5", "1 2"},
			{"id < -##v##", "-2", "1"},
			{"##v## > 9 AND id = 1", "10", "1"},
			{"'##v##' < '9' AND id = 1", "10", "1"},
			{"price = ##v##", "0.10", "1"},
			{"day = '##v##'", "2024-02-29", "1"},
			{db.Pick("day = DATE '##v##'", "day = DATE '##v##'", "day = date('##v##')"), "2024-02-29", "1"},
			{"substr(name, ##v##) = 'nn'", "2", "1"},
			{"'##v##' IS NOT NULL AND concat('##v##', 'n') = name", "an", "1"},
			{"id = 1 /* it's ##none## */ -- ##none## '\n AND name = '##v##'", "ann", "1"},
			{"id IN (SELECT * FROM (SELECT id FROM t ORDER BY id LIMIT ##v##) AS first)", "2", "1 2"},
		} {
			l := connect(t, db, keys{"Template": "SELECT id FROM t WHERE " + c.where + " ORDER BY id", "ResultType": "text"})
			if got := strings.Join(strings.Fields(l.ask("", "v", c.value)), " "); got != c.want {
				t.Errorf("%s with %q: got %q, want %q", c.where, c.value, got, c.want)
			}
		}
		l := connect(t, db, keys{"Template": "SELECT ##body.n## AS n, '##body.n##' AS s, ##body.z## AS z, '##body.z##' AS q, ##body.t## AS t"})
		equal(t, l.ask(`{"n": 7, "z": null, "t": "null"}`), `{"Record":[{"n":7,"s":"7","z":null,"q":null,"t":"null"}]}`)
		contains(t, l.refused(`{}`), "##body.n##")
	})
}

func TestExactNumbersAsParameters(t *testing.T) {
	for _, db := range []*dbtest.Database{dbtest.Postgres(t), dbtest.MariaDB(t)} {
		l := connect(t, db, keys{"Template": "SELECT ##n## AS n", "ResultType": "text"})
		for _, n := range []string{"1", "-9223372036854775808", "18446744073709551615", "-12345678901234567890123.4567890120"} {
			equal(t, l.ask("", "n", n), n+"\n")
		}
	}
}

// TestLiteralsReadAsTheDatabaseReadsThem holds the lexer to each database: a
// value is bound where, and as, the same letters written in its place are read.
func TestLiteralsReadAsTheDatabaseReadsThem(t *testing.T) {
	pieces := []string{"'", "'", "''", `\`, `\\`, `\'`, `\n`, `\%`, `"`, "`", "--", "-- ", "# ", "/*", "*/", "\n", "\r", "$$", "[", "]", ";", "?", "é", " ", "a##v##"}
	dbtest.Each(t, func(t *testing.T, db *dbtest.Database) {
		random, compared := rand.New(rand.NewPCG(4, 3)), 0
		noise := func() (text string) {
			for range random.IntN(4) {
				text += pieces[random.IntN(len(pieces))]
			}
			return text
		}
		for range 400 {
			source := "SELECT /*" + noise() + "*/ '" + noise() + "##v##" + noise() + "' AS v -- " + noise() + "\n"
			if strings.Contains(source, `\##`) {
				continue // a backslash never escapes a value
			}
			k := keys{"URI": db.URI, "Template": source}
			var want string
			if _, err := decode(t, k); err != nil || db.QueryRow(strings.ReplaceAll(source, "##v##", "ö")).Scan(&want) != nil {
				continue
			}
			t.Run("", func(t *testing.T) { // to close the persister
				r := connect(t, db, k).send("", "v", "ö")
				var got struct{ Record []map[string]string }
				if json.Unmarshal(r.Body, &got) != nil {
					return // as for two literals in a row, which no parameter can be
				}
				for _, value := range got.Record[0] {
					if compared++; value != want {
						t.Errorf("%q: got %q, want %q", source, value, want)
					}
				}
			})
		}
		if compared < 100 {
			t.Errorf("only %d statements were compared", compared)
		}
	})
}
