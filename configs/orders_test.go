package configs

import (
	"testing"

	"qflow/internal/natstest"
	"qflow/internal/qflowtest"
)

func TestOrders(t *testing.T) {
	server := natstest.Start(t)
	daemon := qflowtest.Start(t, "run", qflowtest.Path(t, "configs", "orders.json"), "--nats", server.URL)
	daemon.Await("ready")
	client := natstest.NewClient(t, server.Connect())
	client.Store("orders.new", `{"lines":[{"price":4.5},{"price":0.25}]}`, "order", "17")
	client.Store("orders.new", `{}`, "order", "18")
	daemon.Await("order 17 comes to 4.75")
	daemon.Await(`"Qflow-Error":"ruleset total:`)
	client.Stored("ORDERS", 0)
	client.Stored("INVOICES", 0)
}
