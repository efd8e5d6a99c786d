-- The contents of north.db. After a change: go test ./configs -run ShardFiles -update
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT NOT NULL, product TEXT NOT NULL, total INTEGER NOT NULL);
INSERT INTO orders VALUES
  (301, 'Harbor', 'coffee', 700),
  (302, 'Isle', 'tea', 530),
  (303, 'Juniper', 'coffee', 90);
