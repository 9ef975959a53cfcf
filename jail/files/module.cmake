stockade_use(stockade_jail libpcre2-8)
