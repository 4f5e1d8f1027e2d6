-- Keys that a running engine approves when they arrive at their gate.
CREATE TABLE expected (
    source TEXT NOT NULL,
    name TEXT NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (source, name)
);

-- Single-use vouchers that have been shown. They outlive their callbacks, so that retention allows no replay.
CREATE TABLE spent (
    source TEXT NOT NULL,
    voucher TEXT NOT NULL,
    callback INTEGER NOT NULL,
    PRIMARY KEY (source, voucher)
);
