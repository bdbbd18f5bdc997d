"""`reproduce pcl`: the systems of Rao (2022), trained, joined and scored."""
