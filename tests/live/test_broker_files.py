"""Brokers' exports as they come. The layouts are theirs, and the numbers invented."""

import math

import pandas as pd
import pytest

from quantbag.errors import DataError
from quantbag.live.broker_files import read_fills, read_holdings
from quantbag.market import ReadOptions

STATEMENT = """Statement,Header,Field Name,Field Value
Statement,Data,Title,Activity Statement
Open Positions,Header,DataDiscriminator,Asset Category,Symbol,Quantity,Cost Price
Open Positions,Data,Summary,Stocks,NA,10,5
Open Positions,Data,Summary,Stocks,0700,-2.5,5
Open Positions,Total,,Stocks,,,
Trades,Header,DataDiscriminator,Asset Category,Symbol,Date/Time,Quantity,T. Price,Comm/Fee
Trades,Data,Order,Stocks,AAA,"2024-06-28, 09:30:01","1,200",10.5,-1
Trades,Data,Trade,Stocks,AAA,"2024-06-28, 09:30:01","1,200",10.5,-1
Trades,SubTotal,,Stocks,AAA,,"1,200",,-1
Trades,Data,Order,Stocks,BBB,"2024-06-28, 09:30:02",-40,20,-1.25
Trades,Data,Trade,Stocks,BBB,"2024-06-28, 09:30:02",-40,20,-1.25
Trades,Data,ClosedLot,Stocks,BBB,2024-01-02,40,19,
Securities Lent,Header,Symbol,Quantity
Securities Lent,Data,NA,-7
"""


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "h=1.csv").write_bytes(text.encode(encoding))
        return str(tmp_path / "h=1.csv")

    return save


def holdings(*items, **options):
    held = read_holdings(list(items), ReadOptions(**options))
    return {ticker: shares for ticker, shares in held.items() if not math.isnan(shares)}


@pytest.mark.parametrize(
    "text",
    [
        "ticker,shares\nNA,10\n0700,-2.5\n",
        "\ufeffSymbol;Name;Quantity\r\nNA;A, Inc;10\r\n0700;B;-2.5\r\n;;\r\n",
        '\n Shares , Ticker\n10, "NA"\n-2.50,0700,',
        "My account\n\nTicker;Qty\nNA;10\n0700;-2,5\n",
        "ticker,shares\nNA,1.0E+01\n0700,(2.5)\nTotal,7.5",
        "ticker,shares\nNA,10\n0700,\u22122.5",
        "ticker,shares\nNA,10\n0700,2.5-",
        "ticker\tshares\nNA\t+10\n0700\t-2.5",
        "Symbol,Side,Qty\nNA,Long,10\n0700,Short,2.5",
        "Symbol,L/S,Qty\nNA,L,10\n0700,S,-2.5",
        "Symbol,Position,Units\nNA,LONG,10\n0700,SHORT,2.5",
        "Symbol,Quantity,Type\nNA,10,Margin\n0700,2.5,Short",
        "Symbol,Description,Quantity\nNA,Short S&P,10\n0700,Long Bond,-2.5",
        "Financial Instrument,Position,Last\nNA,10,3\n0700,-2.5,4",
        "Symbol,Long Quantity,Short Quantity\nNA,10,0\n0700,,2.5",
        "Symbol,Side,Qty\nNA,Buy,12\nNA,Sell,2\n0700,Sell,2.5",
        "Account,Symbol,Quantity,Last Price\nX,CORE**,,\nX,NA,4,$1\nY,NA,6,$1\nY,0700,-2.5,$2\n"
        'X,Pending Activity,,\n\n"The data here are for information, and no advice."\n',
        '"Positions as of 04:00 PM ET, 2024/06/28"\n\n"Individual ...1"\n'
        '"Symbol","Description","Qty (Quantity)"\n"NA","N INC","4"\n'
        '"Cash & Cash Investments","--","--"\n'
        '"Account Total","--","--"\n\n"Roth IRA ...2"\n"Symbol","Description","Qty (Quantity)"\n'
        '"NA","N INC","6"\n"0700","T","-2.5"\n"Account Total","--","--"\n',
        "Symbol,Position Type,Quantity\nNA,L,10\n0700,S,2.5",
        "symbol,quantity,is_short\nNA,10,False\n0700,2.5,True",
        "Symbol,Quantity,Analysts\nNA,10,Sell\n0700,-2.5,Buy",
        "Long Positions\nSymbol,Qty\nNA,10\n\nShort Positions\nSymbol,Qty\n0700,2.5\n",
        "Symbol,Quantity,Acquired\nNA,10,Multiple\nNA,6,1/2/24\nNA,4,2/2/24\n0700,-2.5,Multiple",
        "account,symbol,quantity\nX,NA,6\nY,NA,4\nTotal,NA,10\nX,0700,-2.5",
        "Symbol,Type,Quantity\nNA,Equity,10\nNA,Option,-1\n0700,Equity,-2.5",
        "Symbol,Strike,Quantity\nNA,,10\nNA,50,-1\n0700,0,-2.5",
        '"Symbol","Quantity","LevelOfDetail","Opened"\n"NA","10","SUMMARY",""\n'
        '"NA","10","LOT","20240102;093000"\n"0700","-2.5","SUMMARY",""\n'
        '"0700","-2.5","LOT","20240102;093000"\n',
        "Account,Symbol,Shares,Share Price,\n1,NA,10,5,\n\n2,0700,-2.5,5,\n\n\n"
        "Account,Trade Date,Transaction Type,Symbol,Shares,Share Price,\n1,2024-01-02,Buy,NA,3,5,",
        STATEMENT,
    ],
)
def test_holdings_as_people_save_them(saved, text):
    assert holdings(saved(text), "EURUSD=X=5") == {"NA": 10, "0700": -2.5, "EURUSD=X": 5}


def test_holdings_with_thousands_marks_and_another_encoding(saved):
    text = 'name,ticker,shares\nNestlé,A,1\xa0200\n,B,"1,200.5"\n,C,"1,200,000"\n,D,"1,500"'
    expected = {"A": 1200, "B": 1200.5, "C": 1_200_000, "D": 1500}
    assert holdings(saved(text, "cp1252"), encoding="cp1252") == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("A,10\n", "header"),
        ("ticker,shares\nA,1,200\n", "line 2 has 3 cells"),
        ("ticker;shares\nA;1.200\n", "decimal mark or a thousands"),
        ("ticker,shares\nA,1\nA,2\n", "line 3: A stands twice"),
        ("ticker,shares\nA,1\n,2\n", "no ticker"),
        ("ticker,side,shares\nA,Lang,1\n", "cannot tell the side"),
        ("ticker,side,shares\nA,Long,-1\n", "Correct one"),
    ],
)
def test_doubtful_holdings_are_refused(saved, text, words):
    with pytest.raises(DataError, match=words):
        holdings(saved(text))


@pytest.mark.parametrize("item", ["A=1,B=2", "A=1 B=2", "=3", "A=nan", "A:5"])
def test_doubtful_flags_are_refused(item):
    with pytest.raises(DataError):
        holdings(item)


@pytest.mark.parametrize(
    "text",
    [
        "date,ticker,shares,price,fee\n2024-06-28,AAA,1200,10.5,1\n2024-06-28,BBB,-40,20,1.25",
        '"Transactions for account 1"\n"Date","Action","Symbol","Description","Quantity","Price",'
        '"Fees & Comm","Amount"\n'
        '"06/28/2024","Buy","AAA","A","1,200","$10.50","$1.00","-$12,601.00"\n'
        '"06/28/2024","Qualified Dividend","AAA","A","","","","$3.00"\n'
        '"06/28/2024","Stock Split","AAA","A","5","$9.00","",""\n'
        '"06/28/2024","Sell Short","BBB","B","40","$20.00","$1.25","$798.75"\n'
        '"Transactions Total","","","","","","","-$11,799.25"',
        'Symbol,Date/Time,Quantity,T. Price,C. Price,Comm/Fee\nAAA,"2024-06-28, 09:30:01","1,200",'
        '10.5,11,-1\nBBB,"2024-06-28, 09:30:02",-40,20,21,-1.25',
        "Run Date,Action,Symbol,Type,Quantity,Price ($),Commission ($),Fees ($),Settlement Date\n"
        "06/28/2024,YOU BOUGHT A INC (AAA) (Cash),AAA,Cash,1200,10.5,1,,07/01/2024\n"
        "06/28/2024,YOU SOLD SHORT SALE B INC (BBB) (Short),BBB,Short,-40,20,1,0.25,07/01/2024",
        "symbol,side,qty,filled_qty,limit_price,filled_avg_price,status,filled_at,commission\n"
        "AAA,buy,1500,1200,11,10.5,canceled,2024-06-28T13:30:01Z,1\nCCC,buy,5,0,1,,expired,,\n"
        "BBB,sell,40,40,,20,filled,2024-06-28T13:30:01Z,1.25",
        "Date;Symbol;Buy/Sell;Quantity;Price;Commission\n28.06.2024;AAA;BOT;1.200;10,50;1,00\n"
        "28.06.2024;BBB;SLD;40;20,00;1,25",
        STATEMENT,
    ],
)
def test_fills_as_brokers_export_them(saved, text):
    ((table, times),) = read_fills(saved(text), ReadOptions())
    columns = ["ticker", "shares", "price", "fee"]
    assert table[columns].values.tolist() == [["AAA", 1200, 10.5, 1], ["BBB", -40, 20, 1.25]]
    assert set(times.wall.normalize()) == {pd.Timestamp("2024-06-28")}


@pytest.mark.parametrize(
    ("header", "purchase", "sale"),
    [
        ("Type", "B", "S"),
        ("Transaction", "Bought to open a position", "Sold to close a position"),
        ("Description", "Bought 5 A @ 2", "Sold 5 BEST BUY @ 2"),
        ("Long/Short,Action", "Short,Buy", "Long,Sell"),
        ("Side,Open/Close", "Short,Close", "Long,Close"),
        ("Direction", "Close Short", "Close Long"),
        ("Action", "Cancel Sell", "Cancel Buy"),
        ("Buy/Sell", "SELL (Ca.)", "BUY (Ca.)"),
    ],
)
def test_a_sale_is_never_read_as_a_purchase(saved, header, purchase, sale):
    text = f"date,symbol,qty,price,{header}\n2024-06-28,A,5,2,{purchase}\n2024-06-28,B,5,2,{sale}"
    ((table, _),) = read_fills(saved(text), ReadOptions())
    assert table["shares"].tolist() == [5, -5]


def test_no_fills_are_no_fault(saved):
    for nothing in (pd.DataFrame(), [], saved("date,ticker,side,quantity,price\n")):
        assert read_fills(nothing, ReadOptions()) == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("date,ticker,shares\n2024-06-28,A,1", "column of prices"),
        ("ticker,shares,price\nA,1,2", "column of dates"),
        ("date,ticker,shares,price\n2024-06-28,A,1,", "line 2 has no price"),
        ("date,ticker,side,shares,price\n2024-06-28,A,Kauf,1,2", "cannot tell the side"),
        ("date,ticker,Typ,shares,price\n2024-06-28,A,Verkauf,1,2", "which fills are sales"),
        ("ticker,shares\nA,1\n\nsymbol,units\nB,1", "several tables"),
    ],
)
def test_doubtful_fills_are_refused(saved, text, words):
    with pytest.raises(DataError, match=words):
        read_fills(saved(text), ReadOptions())
