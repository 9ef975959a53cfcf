stockade_use(stockade_jail libmd)
