package configs

import (
	"os/exec"
	"strings"
	"testing"

	"qflow/internal/dbtest"
	"qflow/internal/qflowtest"
)

func TestTablesAreWalkedToTheirPages(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.Database) {
		const columns = " (id bigint PRIMARY KEY, total int)"
		db.Run(t, "CREATE TABLE few"+columns, "CREATE TABLE many"+columns, "CREATE TABLE none"+columns,
			"INSERT INTO few VALUES (-9223372036854775808, 1), (9223372036854775807, 2)", "INSERT INTO many SELECT n * n, n FROM "+db.Series(1000))
		t.Setenv("DB_URI", db.URI)
		t.Setenv("PAGE_SIZE", "30")
		t.Setenv("LIST_TABLES", db.Pick(
			"SELECT tablename AS name FROM pg_tables WHERE schemaname = 'public'",
			"SELECT table_name AS name FROM information_schema.tables WHERE table_schema = database()", ""))
		walk := func(status int, want ...string) {
			t.Helper()
			cmd := exec.Command(qflowtest.Binary(t), "run", "tables.json", "--input", "-")
			cmd.Stdin = strings.NewReader("{}")
			p := qflowtest.StartCommand(t, cmd)
			if got := p.Wait(); got != status {
				t.Errorf("exit status %d, want %d", got, status)
			}
			for _, text := range want {
				p.Await(text)
			}
		}
		walk(0, `"Pages":"35","Rows":"1002","Total":"500503"`)

		db.Run(t, "CREATE TABLE odd (id int)", "INSERT INTO odd VALUES (1)")
		walk(1, "link page: return code 4: the statement failed: "+db.Pick(`ERROR: column \"total\"`, "Error 1054", "no such column: total"))
	})
}
