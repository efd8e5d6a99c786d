-- The contents of east.db. After a change: go test ./configs -run ShardFiles -update
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT NOT NULL, product TEXT NOT NULL, total INTEGER NOT NULL);
INSERT INTO orders VALUES
  (101, 'Acme', 'tea', 120),
  (102, 'Brightside', 'coffee', 640),
  (103, 'Cobalt', 'tea', 910),
  (104, 'Acme', 'cocoa', 75),
  (108, 'Dune', 'coffee', 310),
  (109, 'Cobalt', 'coffee', 45);
