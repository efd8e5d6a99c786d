-- The contents of west.db. After a change: go test ./configs -run ShardFiles -update
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT NOT NULL, product TEXT NOT NULL, total INTEGER NOT NULL);
INSERT INTO orders VALUES
  (201, 'Ember', 'tea', 480),
  (202, 'Fjord', 'coffee', 1250),
  (203, 'Ember', 'tea', 60),
  (204, 'Grove', 'cocoa', 220);
