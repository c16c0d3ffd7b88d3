"""Client tables as people save them."""

import pytest

from fedcore.errors import InputError
from frl_sage.game import read_clients, table

HEADER = "client,damage_weight,defense_cost,attack_cost\n"
SEMICOLONS = HEADER.replace(",", ";")
CLEAN = HEADER + "007,1200.5,2,0.5\nNA,3,1.25,0\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "clients.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_clients(path, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(HEADER, " Client,DAMAGE WEIGHT,Defence-Cost ,attackCost\n"),
        '"Sites", and costs; 2027\n\n' + CLEAN.replace("\nNA", "\n\n,,,\nNA") + " \n",
        CLEAN.replace("\nNA", f"\n{HEADER}NA"),
        CLEAN + "Total,1203.5,3.25,0.5\n",
        'attack_cost,note,client,defense_cost,damage_weight\n.5,"a,\nb",007,2,1200.5\n0,,NA,1.25,3',
        HEADER + '007,"$1,200.50",$2.00,5E-1\nNA,+3,1.25,-0\n',
        HEADER + '007,"1200,5",2,"0,5"\nNA,3,"1,25",0\n',
        SEMICOLONS + "007;1.200,50 €;2;0,5\nNA;3;1,250;0\n",
        SEMICOLONS + "007;1\u202f200,5;2;0,5\nNA;3;1,25;0\n",
    ],
)
def test_saved_forms_give_the_same_clients(read, text):
    clients = read(text)
    assert clients.names == ("007", "NA")
    assert clients.damage_weight.tolist() == [1200.5, 3]
    assert clients.defense_cost.tolist() == [2, 1.25]
    assert clients.attack_cost.tolist() == [0.5, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        (HEADER + ",,,\n", "no clients"),
        (CLEAN.replace("attack_cost", "attack"), "row 1, the header, has no attack_cost"),
        (CLEAN.replace("cost\n", "cost,Client\n"), "client twice"),
        (CLEAN + "\n007,1,1,1", "row 5, column client: '007' is repeated from row 2"),
        (CLEAN + ",1,1,1", "row 4, column client: the name is missing"),
        ("title\n" + CLEAN + "c,1,-1,1", "row 5, column defense_cost: '-1' is negative"),
        (CLEAN + "c,1,1", "row 4, column attack_cost: the number is missing"),
        (CLEAN + "c,inf,1,1", "row 4, column damage_weight: 'inf' is not a finite"),
        (CLEAN + "c,1e999,1,1", "row 4, column damage_weight: '1e999' is outside"),
        (CLEAN + "c,5%,1,1", "'5%' is not a finite"),
        (CLEAN + "c,1,5,1,1", "row 4 has more cells"),
        (CLEAN + 'c,"1,5",1,1', "row 4, column damage_weight: '1,5' doesn't use"),
        (CLEAN + '"c,1,1,1\nd,1,1,1', "row 4: check its quotes"),
        (CLEAN + "Total,1,1,1", "row of totals"),
        (CLEAN + "c,$1,€1,1", "one unit of money"),
        (HEADER + 'a,"1,200",1,1', "could mean 1.2 or 1200"),
        (SEMICOLONS + "a;1.200;1;1", "could mean 1.2 or 1200"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_an_ambiguous_mark_is_settled_by_the_option_or_by_the_csv_convention(read):
    assert read(SEMICOLONS + "a;1.200;1;1", decimal=",").damage_weight[0] == 1200
    assert read(SEMICOLONS + "a;1.200;1;1", decimal=".").damage_weight[0] == 1.2
    assert read(HEADER + "a,1.200,1,1").damage_weight[0] == 1.2


def test_large_files_are_refused(read):
    with pytest.raises(InputError, match="limit of 10 MB"):
        read(CLEAN + " " * table.MAX_BYTES)
    with pytest.raises(InputError, match="limit of 20,000 clients"):
        read(HEADER + "".join(f"{index},1,1,1\n" for index in range(20_001)))


def test_budgets_are_amounts_or_shares_of_their_own_side(read):
    game = read(CLEAN).game(1.5, "50%")
    assert (game.defense_budget, game.attack_budget) == (1.5, 0.25)
